// weft run
#include <sys/wait.h>

#include <array>
#include <cstdlib>

#include "base/random.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "debug/supervision.hpp"
#include "loader.hpp"
#include "middleware.hpp"
#include "process.hpp"
#include "subcommand.hpp"
#include "variables.hpp"

namespace weft::cli {
namespace {

constexpr std::string_view require_traffic = "require-traffic";

int run_requiring_traffic(const std::vector<std::string>& command) {
  const std::string outer_name = variable(traffic_socket_variable);
  const std::string name = text("weft-traffic/{:016x}", Random().next64());
  const auto socket = unix_socket::claim(SOCK_DGRAM, name);
  if (!socket) {
    return give_up(text("cannot watch for traffic: {}", errno_text(socket.error().value)));
  }
  setenv(traffic_socket_variable, name.c_str(), 1);

  const auto ending = supervise([&] { return become(command); });
  if (!ending) {
    return give_up(text("cannot run '{}': {}", command[0], errno_text(ending.error().value)));
  }
  // One byte is proof enough, so it does no harm if many processes overflowed the queue.
  std::array<std::byte, 1> byte{};
  const bool moved = recv(socket->number(), byte.data(), byte.size(), MSG_DONTWAIT) > 0;
  // An enclosing run cannot hear our command. If it has already ended, nobody needs to know.
  if (moved && !outer_name.empty()) (void)unix_socket::send_to(*socket, outer_name, byte);

  const int result = pass_on(*ending);
  if (result != 0 || moved) return result;
  complain(
      text("'{0}' succeeded but moved no RDMA data (--require-traffic); it may have fallen back to "
           "TCP or shared memory, or not loaded Weft: try weft doctor {0}",
           command[0]));
  return status::no_traffic;
}

int run(const Invocation& invocation) {
  if (const auto loaded = load_weft_in_children(); !loaded) return give_up(loaded.error());
  return run_supervised(invocation, [&] {
    for (const auto& [name, value] : middleware_variables(invocation)) {
      setenv(name, value.c_str(), 1);
    }
    return invocation.has_flag(require_traffic) ? run_requiring_traffic(invocation.operands)
                                                : become(invocation.operands);
  });
}

}  // namespace

Subcommand run_subcommand() {
  std::vector<Option> options = supervision_options();
  options.push_back({require_traffic, "",
                     text("Exit with {} if the command succeeds although none of its "
                          "processes in this network namespace moved RDMA data",
                          status::no_traffic)});
  options.push_back(rdma_only_option());
  return {
      .name = "run",
      .summary = "Run a command with the RDMA device weft0",
      .description =
          "The command and its children use Weft in place of libibverbs and librdmacm. Its "
          "exit status and signals pass through. The status is 126 if it cannot be executed "
          "and 127 if it is not found. It is 66 if the command succeeds but --check has findings.",
      .operands = Operands::command,
      .own_options = options,
      .run = run};
}

}  // namespace weft::cli
