// The body of each `weft bridge` program.
#pragma once

#include <cstdio>

#include "protocols/bridge/bridge.hpp"
#include "protocols/bridge/source.hpp"
#include "support/tool.hpp"

namespace weft::tool {

inline Result<bridge::Endpoint, Complaint> endpoint(const Arguments& arguments,
                                                    const std::string& option,
                                                    bridge::DefaultPorts ports) {
  const std::optional<std::string> url = arguments.text(option);
  if (!url) return bad_usage("bridge needs --" + option + " with a tcp:// or rdma:// address");
  const Result<bridge::Endpoint> parsed = bridge::Endpoint::parse(*url, ports);
  if (parsed) return *parsed;
  return bad_usage("--" + option + " cannot be '" + *url + "': " + parsed.error().detail);
}

inline Result<std::optional<Address>, Complaint> source_for(const Arguments& arguments,
                                                            const Address& server) {
  const std::optional<std::string> text = arguments.text("source");
  if (!text) return std::optional<Address>();
  WEFT_TRY(given, parse_address(*text, 0));
  const Address source = bridge::unmapped(given);
  if (source.port() != 0) return bad_usage("--source takes an address without a port");
  if (source.native_size() != server.native_size()) {
    return bad_usage("--source and --to are not both IPv4 or both IPv6");
  }
  return std::optional(source);
}

/// Serves until SIGINT or SIGTERM.
inline Result<int, Complaint> run_bridge(const Arguments& arguments, bridge::Protocol protocol) {
  WEFT_TRY(from, endpoint(arguments, "listen", protocol.ports));
  WEFT_TRY(to, endpoint(arguments, "to", protocol.ports));
  if (from.scheme == to.scheme) {
    return bad_usage("one of --listen and --to must be tcp://, and the other rdma://");
  }
  const Address server = bridge::unmapped(to.address);
  if (server.is_wildcard()) return bad_usage("--to needs a server's address, not a wildcard");
  WEFT_TRY(source, source_for(arguments, server));
  WEFT_TRY(max_clients,
           arguments.number("max-clients", bridge::BridgeOptions().max_clients, 1, 65536));

  bridge::Loop loop;
  bridge::Watch stop(loop, [&loop] { loop.stop(); });
  WEFT_CHECK(explain("cannot start", stop.start(stop_descriptor())));
  bridge::Bridge relay(loop, std::move(protocol), {from, server, source, max_clients, log});
  WEFT_CHECK(explain("cannot listen on " + from.to_string(), relay.listen()));
  say("Listening on " + from.to_string() + " for " + to.to_string());
  WEFT_CHECK(explain("cannot wait for events", loop.run()));
  WEFT_CHECK(explain("cannot listen any longer", relay.status()));
  return 0;
}

}  // namespace weft::tool
