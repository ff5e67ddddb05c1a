// Queue pairs by number. Each block of numbers belongs to one engine, for good, so a sender can
// pick its ring from the number alone.
#pragma once

#include <memory>
#include <vector>

#include "base/mapping.hpp"
#include "base/random.hpp"
#include "verbs/engines.hpp"
#include "wire/numbers.hpp"

namespace weft::verbs {

/// Needs the control lock, unless it says otherwise.
class QueuePairTable : Pinned {
 public:
  QueuePairTable(Backend& backend, Engines& engines, Random& random, wire::Slot slot);

  /// Gives an engine with a free number: `wanted`, or else one that it has been merged with.
  Result<EngineCore*> make_room(EngineCore& wanted);
  // Both need the engine's lock too.
  /// Goes round a block, so that a number is not reused soon.
  wire::Qpn add(EngineCore& engine, QueuePair& qp);
  void remove(wire::Qpn number);

  QueuePair* find(wire::Qpn number) const {
    const Block* const block = block_of(number);
    return block != nullptr ? block->items[number.value % wire::qps_per_block] : nullptr;
  }
  /// Needs only the lock of `engine`, and finds only its own.
  QueuePair* find(wire::Qpn number, const EngineCore& engine) const {
    const Block* const block = block_of(number);
    return block != nullptr && block->engine == &engine
               ? block->items[number.value % wire::qps_per_block]
               : nullptr;
  }
  /// Needs no lock. Null unless the number is in a block that is in use.
  EngineCore* engine_of(wire::Qpn number) const {
    const Block* const block = block_of(number);
    return block != nullptr ? block->engine : nullptr;
  }
  /// For a block that a peer sends to. Null unless it is in one of our slots.
  EngineCore* engine_for(wire::Block block);
  bool has_slot(wire::Slot slot) const { return std::ranges::count(slots_, slot) != 0; }

  template <class Visitor>
  void for_each(Visitor visit) const {
    for (const std::unique_ptr<Block>& block : in_use_) {
      for (QueuePair* const qp : block->items) {
        if (qp != nullptr) visit(*qp);
      }
    }
  }

 private:
  struct Block {
    EngineCore* engine;
    wire::Block number;
    std::uint32_t cursor;
    std::uint32_t count = 0;
    std::array<QueuePair*, wire::qps_per_block> items{};
  };

  Block* block_of(wire::Qpn number) const {
    const std::uint32_t index = number.value / wire::qps_per_block;
    if (index >= wire::block_count) return nullptr;
    return std::atomic_ref(by_number_[index]).load(std::memory_order_acquire);
  }
  /// One of `engine`'s, or of any if that is null.
  Block* block_with_room(const EngineCore* engine) const;
  void add_slot(wire::Slot slot);
  Block& assign(wire::Block number, EngineCore& engine);

  Backend& backend_;
  Engines& engines_;
  Random& random_;
  LazyArray<Block*> by_number_{wire::block_count};
  std::vector<std::unique_ptr<Block>> in_use_;
  std::vector<wire::Block> unused_;
  std::vector<wire::Slot> slots_;
};

}  // namespace weft::verbs
