#include "traffic_watch.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/random.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "variables.hpp"

namespace weft::cli {

Result<TrafficWatch, std::string> TrafficWatch::start() {
  TrafficWatch watch;
  watch.outer_name_ = variable(traffic_socket_variable);
  watch.name_ = text("weft-traffic/{:016x}", Random().next64());
  WEFT_CHECK(watch.extend());
  setenv(traffic_socket_variable, watch.name_.c_str(), 1);
  return watch;
}

Result<void, std::string> TrafficWatch::extend() {
  Result<Descriptor> socket = unix_socket::claim(SOCK_DGRAM, name_);
  if (!socket) return fail(text("cannot watch for traffic: {}", errno_text(socket.error().value)));
  sockets_.push_back(std::move(*socket));
  return {};
}

int TrafficWatch::judge(int wait_status, const std::string& program) const {
  // One byte is proof enough, so it does no harm if many processes overflowed a queue.
  std::array<std::byte, 1> byte{};
  const bool moved = std::ranges::any_of(sockets_, [&](const Descriptor& socket) {
    return recv(socket.number(), byte.data(), byte.size(), MSG_DONTWAIT) > 0;
  });
  // An enclosing run cannot hear our command. If it has already ended, nobody needs to know.
  if (moved && !outer_name_.empty()) (void)unix_socket::send_to(sockets_[0], outer_name_, byte);
  if (wait_status != 0 || moved) return wait_status;
  complain(
      text("'{0}' succeeded but moved no RDMA data (--require-traffic); it may have fallen back to "
           "TCP or shared memory, or not loaded Weft: try weft doctor {0}",
           program));
  return W_EXITCODE(status::no_traffic, 0);
}

}  // namespace weft::cli
