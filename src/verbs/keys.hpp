// Memory keys: what each one grants, and the checks on every access.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <functional>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "base/result.hpp"
#include "base/segments.hpp"
#include "wire/numbers.hpp"

namespace weft::verbs {

class Domain;
class Region;
class Window;

/// A right beside the IBV_ACCESS_* ones. Regions have it and windows do not, which is what makes
/// a window's key useless as an lkey.
inline constexpr std::uint32_t local_read = 1U << 31;
inline constexpr std::uint32_t local_write = IBV_ACCESS_LOCAL_WRITE;
inline constexpr std::uint32_t remote_rights =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

struct Grant {
  std::uint32_t key = 0;  // 24 bits of index, then 8 that a window changes when it is bound
  std::uint32_t rights = 0;
  const Domain* domain = nullptr;
  std::uint64_t start = 0;  // the address by which requests name the first byte
  std::uint64_t length = 0;
  std::uintptr_t memory = 0;
  const Backing* backing = nullptr;
  wire::Qpn only_qp{};    // a bound type 2 window serves one queue pair
  void* owner = nullptr;  // a Region if `rights` has local_read, otherwise a Window
};

struct Access {
  std::uint32_t key;
  std::uint32_t rights;
  std::uint64_t address;
  std::uint64_t length;
  const Domain* domain;
  wire::Qpn qp{};
};

enum class Fault { unknown_key, wrong_domain, wrong_qp, not_permitted, out_of_bounds };

/// Copies a program's list and gives its length. The program has just written each field, and a
/// wider load would wait until those stores, and all before them, had reached the cache.
inline std::uint64_t copy_list(ibv_sge* to, const volatile ibv_sge* from, int count) {
  const auto copy = [&](int index) {
    const std::uint32_t length = from[index].length;
    to[index] = {from[index].addr, length, from[index].lkey};
    return length;
  };
  if (count == 1) [[likely]] {
    return copy(0);
  }
  std::uint64_t length = 0;
  for (int index = 0; index < count; ++index) length += copy(index);
  return length;
}

/// Changes need the control lock. An engine reads it under no other lock than its own, so a grant
/// that is removed may still be in use until Engines::revoke has returned.
class KeyTable {
 public:
  explicit KeyTable(Random& random);

  /// Afterwards, adding that many grants cannot throw.
  void make_room(std::size_t more);
  /// Gives `grant` an unpredictable key.
  void add(Grant& grant);
  void remove(const Grant& grant);

  /// From now on a new region's lkey is not its rkey. `on_mix_up` hears of a peer that tries it.
  void tell_keys_apart(std::function<void(const Region&)> on_mix_up) {
    on_mix_up_ = std::move(on_mix_up);
  }
  bool tells_keys_apart() const { return static_cast<bool>(on_mix_up_); }

  template <class Visit>
  void for_each(Visit visit) {
    for (Grant* const grant : places_.load()->grants) {
      if (grant != nullptr) visit(*grant);
    }
  }
  /// Ignores the key's low 8 bits.
  Grant* find_by_index(std::uint32_t key) const {
    Grant* const grant = place_of(key).load(std::memory_order_acquire);
    return grant != nullptr && grant->key >> 8 == key >> 8 ? grant : nullptr;
  }

  Result<const Grant*, Fault> check(const Access& want) const {
    const Grant* const grant = place_of(want.key).load(std::memory_order_acquire);
    if (grant == nullptr) return fail(Fault::unknown_key);
    if (const std::optional<Fault> fault = objection(*grant, want)) [[unlikely]] {
      return fail(*fault == Fault::not_permitted ? refuse_rights(*grant, want) : *fault);
    }
    return grant;
  }

  /// Checks the part of a work request's list that starts `offset` bytes in, and adds it to
  /// `into`. The list must be long enough. The error is the access that was refused.
  Result<void, Access> resolve(std::span<const ibv_sge> list, std::uint32_t offset,
                               std::uint32_t length, const Domain* domain, std::uint32_t rights,
                               Segments& into) const {
    for (const ibv_sge* sge = list.data(); length > 0; ++sge) {
      if (offset >= sge->length) {
        offset -= sge->length;
        continue;
      }
      const std::uint32_t count = std::min(sge->length - offset, length);
      const Access want{sge->lkey, rights, sge->addr + offset, count, domain};
      const Result<const Grant*, Fault> grant = check(want);
      if (!grant) [[unlikely]] {
        return fail(want);
      }
      into.add(segment_of(**grant, want.address, count));
      offset = 0;
      length -= count;
    }
    return {};
  }

  /// Null unless check() allows the access, and it is to ordinary memory.
  const Grant* plain_grant(const Access& want) const {
    const Grant* const grant = place_of(want.key).load(std::memory_order_acquire);
    if (grant == nullptr || objection(*grant, want) || grant->backing != nullptr) [[unlikely]] {
      return nullptr;
    }
    return grant;
  }
  /// The first `length` bytes of `sge`, if it has that many of ordinary memory with these local
  /// rights. Otherwise null, and resolve() has the answer.
  std::byte* plain_memory(const ibv_sge& sge, std::uint32_t length, const Domain* domain,
                          std::uint32_t rights) const {
    const Grant* const grant = plain_grant({sge.lkey, rights, sge.addr, length, domain});
    if (grant == nullptr || length > sge.length) [[unlikely]] {
      return nullptr;
    }
    return segment_of(*grant, sge.addr, length).data;
  }

  static Segment segment_of(const Grant& grant, std::uint64_t address, std::uint32_t length) {
    return {reinterpret_cast<std::byte*>(grant.memory + (address - grant.start)), length, grant.key,
            grant.backing};
  }

  /// Why check() refuses `want`.
  std::string describe(const Access& want) const;

 private:
  static std::optional<Fault> objection(const Grant& grant, const Access& want) {
    if (grant.key != want.key) return Fault::unknown_key;
    if (grant.domain != want.domain) return Fault::wrong_domain;
    if (grant.only_qp != wire::Qpn{} && grant.only_qp != want.qp) return Fault::wrong_qp;
    if ((grant.rights & want.rights) != want.rights) return Fault::not_permitted;
    const std::uint64_t offset = want.address - grant.start;
    if (offset > grant.length || want.length > grant.length - offset) return Fault::out_of_bounds;
    return std::nullopt;
  }
  [[gnu::cold, gnu::noinline]] Fault refuse_rights(const Grant& grant, const Access& want) const;
  // Keys are drawn until one lands on a free place, so a lookup never probes. At most half full.
  struct Places {
    explicit Places(std::size_t count) : mask(count - 1), grants(count) {}
    std::atomic<Grant*>& of(std::uint32_t key) { return grants[(key >> 8) & mask]; }

    std::size_t mask;
    std::vector<std::atomic<Grant*>> grants;
  };
  std::atomic<Grant*>& place_of(std::uint32_t key) const {
    return places_.load(std::memory_order_acquire)->of(key);
  }

  Random& random_;
  std::list<Places> generations_;  // an engine may still be reading one that has been outgrown
  std::atomic<Places*> places_;
  std::size_t count_ = 0;
  std::function<void(const Region&)> on_mix_up_;
};

/// The names of the IBV_ACCESS_* bits in `rights`.
std::string describe_rights(std::uint32_t rights);

}  // namespace weft::verbs
