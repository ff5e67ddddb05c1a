// weft bridge
#include "base/text.hpp"
#include "subcommand.hpp"
#include "tool.hpp"

namespace weft::cli {
namespace {

int start_bridge(const Invocation& invocation) {
  const std::string& kind = invocation.operands.front();
  if (invocation.has_flag("any-port") && (kind == "9p" || kind == "sdp")) {
    return give_up("--any-port is for the nfs bridge", status::bad_usage);
  }
  if (kind == "nfs" || kind == "9p" || kind == "sdp") return run_tool("bridge-" + kind, invocation);
  complain(text("there is no bridge for '{}'; the kinds are nfs, 9p and sdp", kind));
  return status::bad_usage;
}

}  // namespace

Subcommand bridge_subcommand() {
  return {.name = "bridge",
          .summary = "Join TCP clients or servers to RDMA",
          .description =
              "Listens on one of TCP and RDMA, and gives each client a connection of the other "
              "kind to the server. nfs speaks RPC-over-RDMA, 9p speaks Linux's 9P/RDMA transport, "
              "and sdp carries any byte stream by the Sockets Direct Protocol. The server sees "
              "a client of another host at this host's address on the client's subnet, and other "
              "networks' clients are refused. SIGINT and SIGTERM stop the bridge.",
          .operands = Operands::words,
          .own_options = {{"listen", "URL",
                           "Where clients connect: rdma://ADDRESS:PORT or tcp://ADDRESS:PORT"},
                          {"to", "URL", "The server, with the other scheme"},
                          {"source", "ADDR",
                           "Connect from this address, and so lend its rights to every client"},
                          {"any-port", "",
                           "For nfs: let TCP clients on unprivileged ports reach an RDMA server, "
                           "which may take them for privileged"},
                          {"max-clients", "N", "Refuse clients beyond this many (default 256)"},
                          hardware_option()},
          .run = start_bridge,
          .word_syntax = "nfs|9p|sdp"};
}

}  // namespace weft::cli
