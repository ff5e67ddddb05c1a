#include "harness/mirror.hpp"

#include <netinet/tcp.h>
#include <unistd.h>

namespace suite {
namespace {

void reflect(int listener, const std::function<void()>& between_bytes) {
  const int line = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  close(listener);
  const int on = 1;
  ok(setsockopt(line, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
  // The request becomes its own reply, without the offer to start peer to peer.
  std::vector<char> bytes(64 * kib);
  ssize_t count = recv(line, bytes.data(), 24, MSG_WAITALL);
  bytes[9] = 'p';
  bytes[20] = bytes[22] = 0;
  while (count > 0 && send(line, bytes.data(), count, MSG_NOSIGNAL) == count) {
    if (between_bytes) between_bytes();
    count = recv(line, bytes.data(), between_bytes ? 1 : bytes.size(), 0);
  }
  close(line);
}

}  // namespace

Mirror::Mirror(const ibv_qp* qp, const QpOptions& options, std::function<void()> between_bytes) {
  Endpoint address;
  socklen_t size = sizeof(sockaddr_in);
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  ok(bind(listener, address.native(), size));
  ok(listen(listener, 1));
  ok(getsockname(listener, address.native(), &size));
  reflector_ = std::jthread(reflect, listener, std::move(between_bytes));
  side_.resolve(address);
  rdma_conn_param request = parameters_for(qp, options);
  ok(rdma_connect(side_.id, &request));
  side_.expect(RDMA_CM_EVENT_ESTABLISHED);
}

}  // namespace suite
