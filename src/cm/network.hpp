// What the connection manager needs from the adapter.
#pragma once

#include <infiniband/verbs.h>

#include <functional>

#include "fabric/ports.hpp"
#include "link/udp/ledger.hpp"
#include "wire/mad.hpp"
#include "wire/run.hpp"

namespace weft::link {
struct Host;
}
namespace weft::link::tcp {
class Farewells;
class Link;
}
namespace weft::verbs {
class EngineCore;
}

namespace weft::cm {

struct Path {
  wire::Route route{};
  ibv_mtu mtu = IBV_MTU_1024;
  /// The peer's process, if the local link leads to it.
  std::optional<wire::Slot> slot;
  std::uint8_t device = 0;  // the index of our port
};

/// How this host reaches an address.
struct Way {
  IpAddress source;
  /// Whether the next hop has yet to answer. It goes on asking.
  std::function<bool()> awaits_neighbour = [] { return false; };
};

/// ICMP says that a message has not arrived.
struct Bounce {
  IpAddress destination;
  wire::CmMessage message;  // as far as it was quoted
  /// ECONNREFUSED if the host is there and its UDP port is closed.
  Errno error;
};
using BounceHearer = std::function<void(const Bounce&)>;

/// How a connection is to end if its process dies.
struct Will {
  wire::CmMessage farewell;
  wire::Qpn queue_pair;
  bool peer_is_patient;  // we have asked it for endless RNR retries
};
using WillNote = link::udp::LedgerBook::Note;

/// What connections that are TCP streams need.
struct Streams {
  const link::Host& control;
  link::tcp::Farewells& farewells;
  link::tcp::Link& (*link_of)(verbs::EngineCore& engine);
};

class Network {
 public:
  /// Null unless the device is an iWARP adapter.
  virtual Streams* streams() { return nullptr; }
  virtual bool has_address(const IpAddress& address) = 0;
  /// The index of the port that serves one of our addresses or GIDs, which from then on is in its
  /// table. ENODEV if none does.
  virtual Result<std::uint8_t> device_for(const IpAddress& /*address*/) { return 0; }
  // These two explain their failures.
  /// Whether the device can send there at all.
  virtual Status check_link(const IpAddress& /*destination*/) { return {}; }
  /// `source` may be the wildcard.
  virtual Result<Way> find_way(const SocketAddress& source, const SocketAddress& destination) = 0;
  /// Leaves the slot empty.
  virtual Path path_between(const IpAddress& source, const IpAddress& destination) = 0;
  virtual bool uses_local_link(const wire::Route& route) = 0;

  virtual Result<fabric::PortClaim> claim(const fabric::Service& service) = 0;
  virtual Result<fabric::PortClaim> advertise(const fabric::Service& service) = 0;
  virtual std::optional<wire::Slot> find_listener(std::string_view space,
                                                  const SocketAddress& address) = 0;

  /// Gets what sending on `path` takes, so that a shortage can be the error of a call.
  virtual Status prepare(const Path& /*path*/) { return {}; }
  /// While a process on this host has users, its end is noticed.
  virtual void count_users(wire::Slot /*slot*/, int /*change*/) {}
  /// Never waits, and may lose the message.
  virtual void send(const wire::CmMessage& message, const Path& path) = 0;
  /// For a peer on the network, which cannot see this process end. It stands until `note` is
  /// cleared.
  virtual void entrust(WillNote& /*note*/, const Will& /*will*/, const Path& /*path*/) {}
  virtual void report_bounces_to(BounceHearer hearer) = 0;
  /// Whether earlier messages have yet to leave, so that repeating one is no use.
  virtual bool is_backed_up(const Path& /*path*/) { return false; }

 protected:
  ~Network() = default;
};

}  // namespace weft::cm
