// request_log ADDRESS PORT: prints the peer's address and port and the local address of each
// connect request, and answers none.
#include <array>

#include "connection.hpp"

namespace client {
namespace {

std::string describe(const sockaddr* address, bool with_port) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  require(getnameinfo(address, sizeof(sockaddr_in6), host.data(), host.size(), port.data(),
                      port.size(), NI_NUMERICHOST | NI_NUMERICSERV) == 0,
          "getnameinfo");
  return with_port ? std::string(host.data()) + " " + port.data() : host.data();
}

[[noreturn]] void log_requests(const sockaddr_storage& address) {
  rdma_cm_id* const listener = listen_on(address);
  say("listening");
  for (;;) {
    rdma_cm_id* const id = expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    say("request " + describe(rdma_get_peer_addr(id), true) + " " +
        describe(rdma_get_local_addr(id), false));
  }
}

}  // namespace
}  // namespace client

int main(int count, char** words) {
  if (count != 3) client::die("usage: request_log ADDRESS PORT");
  client::log_requests(client::socket_address(words[1], words[2]));
}
