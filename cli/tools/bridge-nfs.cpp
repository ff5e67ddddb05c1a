// weft bridge nfs
// Links: rpcrdma
#include "protocols/rpcrdma/relay.hpp"
#include "support/bridge.hpp"

weft::Result<int, weft::tool::Complaint> weft::tool::run(const Arguments& arguments) {
  using rpcrdma::ClientPorts;
  const bool any_port = arguments.flag("any-port");
  if (any_port && arguments.text("listen").value_or("").starts_with("rdma://")) {
    return bad_usage("--any-port is for a bridge that listens on tcp://");
  }
  return run_bridge(
      arguments, rpcrdma::bridge_protocol(any_port ? ClientPorts::any : ClientPorts::privileged));
}
