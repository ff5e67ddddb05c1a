#include "cm/bindings.hpp"

#include <unistd.h>

#include "cm/id.hpp"
#include "inspect/explain.hpp"

namespace weft::cm {
namespace {

using fabric::Service;

constexpr std::uint16_t first_unprivileged_port = 1024;
constexpr std::uint16_t first_ephemeral_port = 32768;
constexpr std::uint16_t ephemeral_ports = 28232;

bool is_clash(Errno error) { return error.value == EADDRINUSE || error.value == EADDRNOTAVAIL; }

bool covers(const Service& service, const IpAddress& ip) {
  const IpAddress& own = service.address.ip;
  if (!own.is_any()) return own == ip;
  return own.is_v4() == ip.is_v4() || (!own.is_v4() && !service.only_family);
}

}  // namespace

Result<std::uint16_t> Bindings::add(Id& id, const SocketAddress& address, Purpose purpose) {
  if (address.port != 0) {
    if (address.port < first_unprivileged_port && geteuid() != 0) {
      return inspect::refuse(EACCES, "rdma_bind_addr: port {} is for root only", address.port);
    }
    const Status added = try_add(id, address, true, id.options().reuse_address);
    if (added) return address.port;
    if (!is_clash(added.error())) return fail(added.error());
    return inspect::refuse(added.error().value,
                           "rdma_bind_addr: {} is in use on this fabric; parallel runs can each "
                           "take their own --fabric",
                           address.to_string());
  }
  const std::uint32_t start = random_.next() % ephemeral_ports;
  for (std::uint32_t step = 0; step < ephemeral_ports; ++step) {
    SocketAddress candidate = address;
    candidate.port = first_ephemeral_port + (start + step) % ephemeral_ports;
    const Status added = try_add(id, candidate, purpose == Purpose::unknown, false);
    if (added) return candidate.port;
    if (!is_clash(added.error())) return fail(added.error());
  }
  return inspect::refuse(EADDRNOTAVAIL, "all {} ephemeral rdma_cm ports are in use",
                         ephemeral_ports);
}

Status Bindings::try_add(Id& id, const SocketAddress& address, bool claim, bool shareable) {
  Binding binding{&id, {wire::name_of_port_space(id.space()), address, id.options().only_family}};
  WEFT_CHECK(check_free(id, binding.service, shareable));
  if (claim) {
    WEFT_TRY(claimed, network_.claim(binding.service));
    // An address that may be shared is held only from the moment of listening.
    if (!id.options().reuse_address) binding.claim = std::move(claimed);
  }
  table_.emplace(std::pair{id.space(), address.port}, std::move(binding));
  return {};
}

Status Bindings::check_free(const Id& id, const Service& service, bool shareable) const {
  const auto [first, last] = table_.equal_range({id.space(), service.address.port});
  for (auto entry = first; entry != last; ++entry) {
    const Binding& other = entry->second;
    if (other.id == &id || (shareable && other.id->options().reuse_address && !other.listening))
      continue;
    const IpAddress& ours = service.address.ip;
    const IpAddress& theirs = other.service.address.ip;
    if (covers(service, theirs) || covers(other.service, ours))
      return fail(ours.is_any() || theirs.is_any() ? EADDRNOTAVAIL : EADDRINUSE);
  }
  return {};
}

Status Bindings::listen(Id& id) {
  Binding& binding = find(id)->second;
  if (binding.claim.empty()) {
    const Status free = check_free(id, binding.service, false);
    Result<fabric::PortClaim> claim = free ? network_.claim(binding.service) : fail(free.error());
    if (!claim) {
      return inspect::refuse(claim.error().value, "rdma_listen on {}: {}",
                             binding.service.address.to_string(), errno_text(claim.error().value));
    }
    binding.claim = std::move(*claim);
  }
  WEFT_TRY(advertisement, network_.advertise(binding.service));
  binding.advertisement = std::move(advertisement);
  binding.listening = true;
  return {};
}

Bindings::Table::iterator Bindings::find(const Id& id) {
  const auto [first, last] = table_.equal_range({id.space(), id.local().port});
  const auto found =
      std::find_if(first, last, [&](const auto& entry) { return entry.second.id == &id; });
  return found == last ? table_.end() : found;
}

void Bindings::release_claim(const Id& id) { find(id)->second.claim.clear(); }

void Bindings::remove(const Id& id) {
  if (const auto found = find(id); found != table_.end()) table_.erase(found);
}

Id* Bindings::find_listener(std::uint64_t space, const SocketAddress& address) const {
  const auto [first, last] = table_.equal_range({space, address.port});
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    return entry.second.listening && covers(entry.second.service, address.ip);
  });
  return found == last ? nullptr : found->second.id;
}

}  // namespace weft::cm
