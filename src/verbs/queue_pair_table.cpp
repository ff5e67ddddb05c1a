#include "verbs/queue_pair_table.hpp"

#include "inspect/explain.hpp"
#include "verbs/limits.hpp"

namespace weft::verbs {

QueuePairTable::QueuePairTable(Backend& backend, Engines& engines, Random& random, wire::Slot slot)
    : backend_(backend), engines_(engines), random_(random) {
  slots_.reserve(limits::slots);
  unused_.reserve(limits::slots * wire::blocks_per_slot);
  add_slot(slot);
}

void QueuePairTable::add_slot(wire::Slot slot) {
  slots_.push_back(slot);
  const auto first = static_cast<std::uint32_t>(wire::first_block_of(slot));
  for (std::uint32_t index = 0; index < wire::blocks_per_slot; ++index)
    unused_.push_back(wire::Block{first + index});
}

QueuePairTable::Block& QueuePairTable::assign(wire::Block number, EngineCore& engine) {
  Block& block =
      *in_use_.emplace_back(std::make_unique<Block>(Block{&engine, number, random_.next()}));
  std::erase(unused_, number);
  std::atomic_ref(by_number_[static_cast<std::uint32_t>(number)])
      .store(&block, std::memory_order_release);
  return block;
}

QueuePairTable::Block* QueuePairTable::block_with_room(const EngineCore* engine) const {
  // The newest is the likeliest.
  const auto found =
      std::find_if(in_use_.rbegin(), in_use_.rend(), [&](const std::unique_ptr<Block>& block) {
        return block->count < wire::qps_per_block && (engine == nullptr || block->engine == engine);
      });
  return found != in_use_.rend() ? found->get() : nullptr;
}

EngineCore* QueuePairTable::engine_for(wire::Block block) {
  if (!has_slot(wire::slot_of(block))) return nullptr;
  const Block* const known = by_number_[static_cast<std::uint32_t>(block)];
  return known != nullptr ? known->engine : assign(block, engines_.first()).engine;
}

Result<EngineCore*> QueuePairTable::make_room(EngineCore& wanted) {
  // Multicast is sent to this block.
  engine_for(wire::first_block_of(slots_.front()));
  if (block_with_room(&wanted) != nullptr) return &wanted;
  Errno obstacle{ENOMEM};
  if (unused_.empty() && slots_.size() < limits::slots) {
    if (const Result<wire::Slot> slot = backend_.claim_slot()) {
      add_slot(*slot);
    } else if (slot.error().is_shortage()) {
      obstacle = slot.error();
    }
  }
  if (!unused_.empty()) return assign(unused_[random_.next() % unused_.size()], wanted).engine;
  if (const Block* const spare = block_with_room(nullptr)) {
    engines_.merge(wanted, *spare->engine);
    return spare->engine;
  }
  return inspect::refuse(obstacle.value, "ibv_create_qp: the process has {} queue pairs, {}",
                         slots_.size() * wire::qps_per_slot,
                         slots_.size() == limits::slots
                             ? "which is the limit"
                             : "and no more numbers can be claimed on this fabric");
}

wire::Qpn QueuePairTable::add(EngineCore& engine, QueuePair& qp) {
  Block& block = *block_with_room(&engine);
  do {
    block.cursor = (block.cursor + 1) % wire::qps_per_block;
  } while (block.items[block.cursor] != nullptr);
  block.items[block.cursor] = &qp;
  ++block.count;
  return {static_cast<std::uint32_t>(block.number) * wire::qps_per_block + block.cursor};
}

void QueuePairTable::remove(wire::Qpn number) {
  Block& block = *block_of(number);
  block.items[number.value % wire::qps_per_block] = nullptr;
  --block.count;
}

}  // namespace weft::verbs
