#include "fabric/ports.hpp"

#include "base/text.hpp"
#include "base/unix_socket.hpp"

namespace weft::fabric {
namespace {

// A wildcard cannot look for every specific address, so those also take one of a few markers.
constexpr int most_specific_binds_per_port = 32;

/// "port" names exclude others; "listen" names end in the owner's slot.
std::string thing(std::string_view kind, std::string_view space, std::uint16_t port,
                  const IpAddress& ip) {
  // Hexadecimal, because the longest textual address would not fit in a socket name.
  std::string name = text("{}/{}/{}/", kind, space, port);
  if (ip.is_v4() || ip.is_any()) return name + ip.to_string();
  for (const std::uint8_t byte : ip.bytes) name += text("{:02x}", byte);
  return name;
}

std::string marker(const Service& service, bool v4, int index) {
  return text("port/{}/{}/v{}-{}", service.space, service.address.port, v4 ? 4 : 6, index);
}

std::vector<IpAddress> addresses_of(const Service& service) {
  const IpAddress& ip = service.address.ip;
  if (ip.is_any() && !ip.is_v4() && !service.only_family) return {ip, any_address(AF_INET)};
  return {ip};
}

}  // namespace

// Each side claims first and looks second, so two that race cannot both succeed.
Result<PortClaim> Ports::claim(const Service& service) const {
  const std::uint16_t port = service.address.port;
  PortClaim claim;
  for (const IpAddress& ip : addresses_of(service)) {
    Result<Descriptor> exact =
        unix_socket::claim(SOCK_DGRAM, names_.of(thing("port", service.space, port, ip)));
    if (!exact)
      return fail(exact.error().value == EADDRINUSE && ip.is_any() ? EADDRNOTAVAIL
                                                                   : exact.error().value);
    claim.push_back(std::move(*exact));
    if (ip.is_any()) {
      for (int index = 0; index < most_specific_binds_per_port; ++index) {
        if (prober_.exists(names_.of(marker(service, ip.is_v4(), index))))
          return fail(EADDRNOTAVAIL);
      }
      continue;
    }
    Result<Descriptor> mark = fail(EADDRINUSE);
    for (int index = 0; index < most_specific_binds_per_port && !mark; ++index) {
      mark = unix_socket::claim(SOCK_DGRAM, names_.of(marker(service, ip.is_v4(), index)));
    }
    if (!mark) return fail(mark.error());
    claim.push_back(std::move(*mark));
    const IpAddress wildcard = any_address(service.address.family());
    if (prober_.exists(names_.of(thing("port", service.space, port, wildcard))))
      return fail(EADDRNOTAVAIL);
  }
  return claim;
}

Result<PortClaim> Ports::advertise(const Service& service) const {
  PortClaim claim;
  for (const IpAddress& ip : addresses_of(service)) {
    WEFT_TRY(socket,
             unix_socket::claim(
                 SOCK_DGRAM,
                 names_.of(thing("listen", service.space, service.address.port, ip), slot_)));
    claim.push_back(std::move(socket));
  }
  return claim;
}

std::optional<wire::Slot> Ports::find_listener(std::string_view space,
                                               const SocketAddress& address) {
  for (const IpAddress& ip : {address.ip, any_address(address.family())}) {
    if (!prober_.exists(names_.of(thing("port", space, address.port, ip)))) continue;
    SlotNames listening(names_, thing("listen", space, address.port, ip));
    if (prober_.exists(listening.of(last_found_))) return last_found_;
    for (std::uint32_t number = first_slot; number <= last_slot; ++number) {
      if (prober_.exists(listening.of(wire::Slot{number}))) return last_found_ = wire::Slot{number};
    }
  }
  return std::nullopt;
}

}  // namespace weft::fabric
