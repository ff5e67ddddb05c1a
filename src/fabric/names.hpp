// The abstract socket names by which the processes of one fabric find each other.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/random.hpp"
#include "wire/numbers.hpp"

namespace weft::fabric {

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

/// Gives what Names::of gives for one thing and any slot, without allocating for each.
class SlotNames {
 public:
  SlotNames(const Names& names, std::string_view thing)
      : name_(names.of(thing) + "/"), stem_(name_.size()) {}

  /// Valid until the next call.
  std::string_view of(wire::Slot slot) {
    name_.resize(stem_);
    return name_ += std::to_string(static_cast<std::uint32_t>(slot));
  }

 private:
  std::string name_;
  std::size_t stem_;
};

/// Tests for the names of datagram sockets, at about a microsecond each, for any thread.
class Prober {
 public:
  static Result<Prober> create();
  bool exists(std::string_view name) const;

 private:
  Descriptor socket_;
};

struct SlotClaim {
  wire::Slot slot{};
  Descriptor listener;
};

/// EADDRINUSE if another process has it.
Result<SlotClaim> claim_slot(const Names& names, wire::Slot slot);

}  // namespace weft::fabric
