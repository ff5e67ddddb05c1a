#include "abi/handles.hpp"

#include "abi/library.hpp"
#include "verbs/limits.hpp"

namespace weft::abi {

const std::uint32_t HandleTable::most_of_a_kind = verbs::limits::objects;

// Whatever can throw comes before the first change that would need undoing.
void HandleTable::insert(const void* face, std::unique_ptr<HandleBase> handle) {
  std::uint32_t& count = counts_[handle->kind];
  if (free_numbers_.empty()) {
    if (free_numbers_.capacity() <= by_number_.size())
      free_numbers_.reserve(2 * by_number_.size() + 1);
    by_number_.emplace_back();
    free_numbers_.push_back(by_number_.size() - 1);
  }
  HandleBase& added = *handle;
  added.number = free_numbers_.back();
  added.set_session(library.session);
  {
    const Lock held(library.locks.events);
    by_face_.emplace(face, std::move(handle));
  }
  free_numbers_.pop_back();
  by_number_[added.number] = {face, &added};
  ++count;
  race_detector::pass_on(face);
  debug::on_created(face, added);
}

void HandleTable::remove(const void* face) {
  Lock held(library.locks.events);
  auto node = by_face_.extract(face);
  held.unlock();
  HandleBase& handle = *node.mapped();
  handle.set_session(nullptr);
  by_number_[handle.number] = {};
  free_numbers_.push_back(handle.number);
  --counts_[handle.kind];
  debug::on_destroyed(face, std::move(node.mapped()));
}

void HandleTable::remove_all_in(const verbs::Context& context) {
  for (bool removed = true; std::exchange(removed, false);) {
    for (const Numbered& entry : by_number_) {
      verbs::Object* const object = entry.handle == nullptr ? nullptr : entry.handle->owned.get();
      if (object == nullptr || &object->context() != &context) continue;
      const verbs::Custody custody(*object);
      if (object->users() != 0) continue;
      object->withdraw_events();
      remove(entry.face);
      removed = true;
    }
  }
}

}  // namespace weft::abi
