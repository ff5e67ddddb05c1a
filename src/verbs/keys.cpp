#include "verbs/keys.hpp"

#include <array>

#include "base/text.hpp"
#include "verbs/domains.hpp"
#include "verbs/port.hpp"
#include "verbs/region.hpp"

namespace weft::verbs {
namespace {

std::string describe_overrun(const Grant& grant, const Access& want) {
  const std::string range = text("[{:#x}, {:#x})", grant.start, grant.start + grant.length);
  if (want.address < grant.start) {
    return text("covers {}, and the {} bytes at {:#x} start {} bytes before it", range, want.length,
                want.address, grant.start - want.address);
  }
  return text("covers {}, and the {} bytes at {:#x} overrun it by {} bytes", range, want.length,
              want.address, want.address - grant.start + want.length - grant.length);
}

/// The region, if a peer has named it by an lkey that is not also its rkey.
const Region* mixed_up(const Grant& grant, const Access& want) {
  if ((grant.rights & local_read) == 0 || (want.rights & remote_rights) == 0) return nullptr;
  const auto* const region = static_cast<const Region*>(grant.owner);
  return region->grant().key != want.key ? region : nullptr;
}

}  // namespace

KeyTable::KeyTable(Random& random) : random_(random), places_(&generations_.emplace_back(64)) {}

void KeyTable::make_room(std::size_t more) {
  const std::size_t size = places_.load()->grants.size();
  if (2 * (count_ + more) <= size) return;
  // Indices that differ in their low bits still do with one more bit, so nothing collides.
  Places& larger = generations_.emplace_back(2 * size);
  for_each([&](Grant& grant) { larger.of(grant.key).store(&grant, std::memory_order_relaxed); });
  places_ = &larger;
}

void KeyTable::add(Grant& grant) {
  make_room(1);
  // Programs use 0 and -1 to mean "no key".
  do {
    grant.key = random_.next();
  } while (grant.key >> 8 == 0 || grant.key >> 8 == wire::mask24 || place_of(grant.key) != nullptr);
  place_of(grant.key) = &grant;
  ++count_;
}

void KeyTable::remove(const Grant& grant) {
  place_of(grant.key) = nullptr;
  --count_;
}

Fault KeyTable::refuse_rights(const Grant& grant, const Access& want) const {
  if (const Region* const region = mixed_up(grant, want)) on_mix_up_(*region);
  return Fault::not_permitted;
}

std::string KeyTable::describe(const Access& want) const {
  const bool local = (want.rights & remote_rights) == 0;
  const std::string key = text("{} {:#x}", local ? "lkey" : "rkey", want.key);
  const Result<const Grant*, Fault> outcome = check(want);
  if (outcome)
    return text(
        "{} covers a page near {:#x} that is not mapped, or lies beyond the end of its file", key,
        want.address);
  const Grant* const grant = find_by_index(want.key);
  switch (outcome.error()) {
    case Fault::unknown_key:
      if (grant != nullptr) return text("{} is not valid; the nearest is {:#x}", key, grant->key);
      return text("{} names no region; it was never issued, or has been deregistered", key);
    case Fault::wrong_domain:
      if (want.domain != nullptr && &grant->domain->port() != &want.domain->port()) {
        return text("{} belongs to the device {}, and the queue pair is on {}", key,
                    grant->domain->port().name, want.domain->port().name);
      }
      return text("{} belongs to another protection domain", key);
    case Fault::wrong_qp:
      return text("{} is a window that is bound to QP {:#x}", key, grant->only_qp.value);
    case Fault::not_permitted:
      if (mixed_up(*grant, want) != nullptr) return text("{} is the region's lkey", key);
      if ((grant->rights & local_read) == 0 && (local || grant->length == 0)) {
        return text("{} is a memory window{}", key, local ? "" : " that is not bound");
      }
      return text("{} lacks {}", key, describe_rights(want.rights & ~grant->rights));
    case Fault::out_of_bounds:
      return text("{} {}", key, describe_overrun(*grant, want));
  }
  return {};
}

std::string describe_rights(std::uint32_t rights) {
  constexpr std::array names{"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC",
                             "MW_BIND"};
  std::string list;
  for (std::size_t bit = 0; bit < names.size(); ++bit) {
    if ((rights >> bit & 1) != 0)
      list += text("{}IBV_ACCESS_{}", list.empty() ? "" : "|", names[bit]);
  }
  return list.empty() ? "0" : list;
}

}  // namespace weft::verbs
