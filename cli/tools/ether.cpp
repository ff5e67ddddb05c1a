// weft ether
// Links: ethernet
#include <algorithm>

#include "protocols/ethernet/switch.hpp"
#include "protocols/ethernet/tap.hpp"
#include "support/tool.hpp"

namespace weft::tool {
namespace {

Result<Address, Complaint> parse_member(std::string_view text) {
  WEFT_TRY(address, parse_address(text, ethernet::default_port));
  if (!address.is_wildcard() && address.port() != 0) return address;
  return bad_usage("'" + std::string(text) + "' does not name one host and port");
}

Result<std::vector<Address>, Complaint> parse_peers(std::string_view list, const Address& local) {
  std::vector<Address> peers;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    WEFT_TRY(peer, parse_member(list.substr(start, end - start)));
    if (peer.native_size() != local.native_size()) {
      return bad_usage(peer.host() + " and " + local.host() + " are not both IPv4 or both IPv6");
    }
    if (peer != local && std::ranges::count(peers, peer) == 0) peers.push_back(peer);
    start = end + 1;
  }
  if (!peers.empty() && peers.size() <= ethernet::Switch::most_peers) return peers;
  return bad_usage("--peers takes 1 to " + std::to_string(ethernet::Switch::most_peers) +
                   " hosts besides this one");
}

Result<ethernet::Tap, Complaint> open_interface(const Arguments& arguments, const Address& local) {
  const std::string name = arguments.text("interface").value_or("ether0");
  WEFT_TRY(mtu, arguments.number("mtu", 0, ethernet::smallest_mtu, ethernet::largest_mtu));
  Result<ethernet::Tap> tap =
      ethernet::open_tap(name, mtu == 0 ? std::nullopt : std::optional<std::uint16_t>(mtu), local);
  if (tap) return std::move(*tap);
  std::string message = "cannot set up the interface " + name + ": " + tap.error().message();
  if (const int code = tap.error().code; code == EPERM || code == EACCES || code == ENOENT) {
    message +=
        ". This needs access to /dev/net/tun, and CAP_NET_ADMIN or a user namespace with a network "
        "of its own (unshare --map-root-user --net)";
  }
  return fail(Complaint{message});
}

}  // namespace

Result<int, Complaint> run(const Arguments& arguments) {
  const std::optional<std::string> listen = arguments.text("listen");
  const std::optional<std::string> list = arguments.text("peers");
  if (!listen || !list) return bad_usage("ether needs --listen ADDR and --peers ADDR,...");
  WEFT_TRY(local, parse_member(*listen));
  WEFT_TRY(peers, parse_peers(*list, local));
  WEFT_TRY(tap, open_interface(arguments, local));

  const auto on_up = [](const Address& peer) { say(peer.to_string() + " is up"); };
  const auto on_down = [](const Address& peer, const std::string& cause) {
    log(peer.to_string() + " is down: " + cause);
  };
  bridge::Loop loop;
  ethernet::Switch member(loop, tap.frames.number(), {local, peers, tap.mtu, on_up, on_down});
  WEFT_CHECK(explain("cannot listen on " + local.to_string(), member.start()));
  bridge::Watch stop(loop, [&] { loop.stop(); });
  WEFT_CHECK(explain("cannot start", stop.start(stop_descriptor())));
  say(tap.name + " has MTU " + std::to_string(tap.mtu) + "; listening on " + local.to_string());
  WEFT_CHECK(explain("cannot go on", loop.run()));
  WEFT_CHECK(explain("cannot go on", member.status()));
  return 0;
}

}  // namespace weft::tool
