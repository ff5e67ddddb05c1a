// Chooses the link for each peer, on behalf of the engine and the connection manager.
#pragma once

#include <deque>

#include "adapter/interfaces.hpp"
#include "cm/network.hpp"
#include "link/local/link.hpp"
#include "verbs/device.hpp"

namespace weft::adapter {

class Router final : Pinned, public transport::Network, public cm::Network {
 public:
  Router(const Settings& settings, verbs::Device& device, const std::vector<HostAddress>& addresses,
         link::local::Link& local);

  Result<std::shared_ptr<transport::Path>> connect(const wire::Route& route,
                                                   wire::Qpn peer) override;
  transport::Sent send_datagram(const wire::Route& route, const wire::Run& run,
                                const Segments& payload, Task& retry) override;

  bool has_address(const IpAddress& address) override;
  Result<IpAddress> source_for(const SocketAddress& destination) override;
  cm::Path path_between(const IpAddress& source, const IpAddress& destination) override;
  bool uses_local_link(const wire::Route& route) override;
  Result<link::local::PortClaim> claim(const link::local::Service& service) override;
  Result<link::local::PortClaim> advertise(const link::local::Service& service) override;
  std::optional<wire::Slot> find_listener(std::string_view space,
                                          const SocketAddress& address) override;
  void send(const wire::CmMessage& message, const cm::Path& path) override;

 private:
  struct OutgoingMad {
    wire::Mad bytes;
    cm::Path path;
  };

  bool is_own_gid(const IpAddress& gid) const;
  std::string explain_unreachable(const wire::Route& route) const;
  void send_mads();

  const Settings& settings_;
  verbs::Device& device_;
  const std::vector<HostAddress>& addresses_;
  link::local::Link& local_;
  link::local::Ports ports_;
  std::deque<OutgoingMad> mads_;
  Task resume_mads_;
};

}  // namespace weft::adapter
