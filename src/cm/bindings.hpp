// Which id has which address and port.
#pragma once

#include <rdma/rdma_cma.h>

#include <map>

#include "base/random.hpp"
#include "cm/connection.hpp"

namespace weft::cm {

class Id;

/// Within the process this table decides. Between processes a claim does, which costs
/// descriptors, so an id that only connects holds none.
class Bindings {
 public:
  Bindings(Network& network, Random& random) : network_(network), random_(random) {}

  /// Port 0 asks for any free one. Gives the port.
  Result<std::uint16_t> add(Id& id, const SocketAddress& address, Purpose purpose);
  Status listen(Id& id);
  /// The id has turned out to be a client.
  void release_claim(const Id& id);
  void remove(const Id& id);

  Id* find_listener(std::uint64_t space, const SocketAddress& address) const;

 private:
  struct Binding {
    Id* id;
    fabric::Service service;
    bool listening = false;
    fabric::PortClaim claim;
    fabric::PortClaim advertisement;
  };
  using Table = std::multimap<std::pair<std::uint64_t, std::uint16_t>, Binding>;

  Status try_add(Id& id, const SocketAddress& address, bool claim, bool shareable);
  Status check_free(const Id& id, const fabric::Service& service, bool shareable) const;
  Table::iterator find(const Id& id);

  Network& network_;
  Random& random_;
  Table table_;
};

}  // namespace weft::cm
