// A device as programs see it, which has one port, and the addresses that they give for it.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "verbs/dialect.hpp"
#include "verbs/limits.hpp"
#include "wire/run.hpp"

namespace weft::verbs {

inline constexpr std::uint8_t port_number = 1;
inline constexpr std::uint16_t first_multicast_lid = 0xC000;

struct GidEntry {
  IpAddress gid{};  // all zero when the index is unused
  std::uint32_t interface_index = 0;
  std::string interface;

  bool used() const { return gid != IpAddress{}; }
  friend bool operator==(const GidEntry&, const GidEntry&) = default;
};

struct Port {
  std::uint8_t index = 0;
  std::string name;  // the device's
  bool infiniband = false;
  Dialect dialect{};
  std::uint16_t lid = 0;
  std::uint64_t guid = 0;
  /// Nobody has named its interface. It takes the host's main one, and lets rdma_cm use the others.
  bool roams = true;

  // As the interface has them.
  std::string interface;
  std::uint32_t interface_index = 0;
  bool has_carrier = true;
  ibv_mtu active_mtu = IBV_MTU_4096;
  std::array<GidEntry, limits::gids> gids;

  // By faults. Unlike a lost carrier, a cut also stops traffic within the host.
  bool cut = false;
  bool removed = false;

  bool is_down() const { return cut || !has_carrier; }
  /// For its multicast.
  std::uint16_t rail() const { return roams || infiniband ? 0 : wire::rail_of(interface_index); }
  bool is_roce() const { return !infiniband && dialect.has_packets; }
  std::optional<std::uint32_t> index_of(const IpAddress& gid) const;

  /// Checks an address vector as the kernel does. `call` names the verb, for the explanation.
  Result<wire::Route> route_for(const ibv_ah_attr& address, const char* call) const;
};

/// On an InfiniBand link, the ports of a host differ only in the last byte of their GIDs.
inline std::uint16_t lid_of(const IpAddress& gid) { return gid.bytes.back() + 1; }

inline IpAddress from_gid(const ibv_gid& gid) { return IpAddress::from_bytes(gid.raw); }
ibv_gid to_gid(const IpAddress& address);

}  // namespace weft::verbs
