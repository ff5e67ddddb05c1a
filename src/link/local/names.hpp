// The abstract socket names by which the processes of one fabric find each other.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/random.hpp"
#include "wire/numbers.hpp"

namespace weft::link::local {

/// Slot 0 holds QP 1, and the last slot holds the multicast QP number.
inline constexpr std::uint32_t first_slot = 1;
inline constexpr std::uint32_t last_slot = wire::slot_count - 2;

class Names {
 public:
  explicit Names(std::string_view fabric) : prefix_("weft/" + std::string(fabric) + "/") {}

  std::string of(std::string_view thing) const { return prefix_ + std::string(thing); }
  /// A name that a process holds to say "I have `thing`"; look for it with Prober.
  std::string of(std::string_view thing, wire::Slot slot) const {
    return of(thing) + "/" + std::to_string(static_cast<std::uint32_t>(slot));
  }

 private:
  std::string prefix_;
};

struct SlotClaim {
  wire::Slot slot{};
  Descriptor listener;
};

/// EADDRINUSE if another process has it.
Result<SlotClaim> claim_slot(const Names& names, wire::Slot slot);

/// Tests for the names of datagram sockets, at about a microsecond each.
class Prober {
 public:
  static Result<Prober> create();
  bool exists(std::string_view name) const;

 private:
  Descriptor socket_;
};

}  // namespace weft::link::local
