#include "debug/stacks.hpp"

#include <unwind.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/segments.hpp"
#include "debug/modules.hpp"

namespace weft::debug {
namespace {

constexpr std::size_t deepest = 48;

struct Addresses {
  std::array<std::uintptr_t, deepest> list;
  std::array<std::uintptr_t, deepest> pointers;  // the stack pointer at each call
  std::size_t count = 0;
};

_Unwind_Reason_Code note_frame(_Unwind_Context* context, void* argument) {
  Addresses& found = *static_cast<Addresses*>(argument);
  // A return address may belong to the next line, or the next function.
  if (const std::uintptr_t next = _Unwind_GetIP(context)) {
    found.pointers[found.count] = _Unwind_GetCFA(context);
    found.list[found.count++] = next - 1;
  }
  return found.count == deepest ? _URC_END_OF_STACK : _URC_NO_REASON;
}

__attribute__((no_sanitize("address", "thread"))) bool is_in_place(const Stacks::Return& each) {
  return *reinterpret_cast<const std::uintptr_t*>(each.slot) == each.value;
}

using Allocated = std::unique_ptr<char, decltype([](char* text) { std::free(text); })>;

std::string path_of(const char* name) {
  const bool program = *name == '\0';
  if (*name == '/') return name;
  const Allocated path(realpath(program ? "/proc/self/exe" : name, nullptr));
  return path ? path.get() : program ? program_invocation_name : name;
}

/// Takes off _start and whatever else starts a process or a thread.
void drop_start_up(Stacks::Stack& stack) {
  const auto in_libc = [&](std::size_t from_end) {
    return stack.size() > from_end &&
           stack[stack.size() - from_end].module->ends_with("/libc.so.6");
  };
  if (in_libc(2)) stack.pop_back();
  while (in_libc(1)) stack.pop_back();
}

}  // namespace

bool Stacks::Return::has_happened() const {
  std::uintptr_t now = value;
  // Its stack may have gone with its thread.
  return slot != 0 && (!guarded_copy(reinterpret_cast<std::byte*>(&now),
                                     reinterpret_cast<const std::byte*>(slot), sizeof now) ||
                       now != value);
}

Stacks::Return Stacks::Site::return_above(std::uintptr_t address) const {
  const auto above = std::ranges::upper_bound(returns, address, {}, &Return::slot);
  return above != returns.begin() && above != returns.end() ? *above : Return{};
}

const Stacks::Site& Stacks::site_here() {
  constexpr std::size_t most_sites = 16;
  constexpr std::size_t most_pointers = 4096;
  const auto pointer = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (sites_.size() == most_pointers) sites_.clear();
  std::vector<Site>& known = sites_[pointer];
  for (const Site& site : known) {
    if (std::ranges::all_of(site.returns, is_in_place)) return site;
  }
  Addresses found;
  _Unwind_Backtrace(note_frame, &found);
  Site site{&intern({found.list.data(), found.count})};
  // On x86-64 a call leaves its return address just below the stack pointer.
  for (std::size_t index = 0; index < found.count; ++index) {
    const Return each{found.pointers[index] - sizeof(std::uintptr_t), found.list[index] + 1};
    if (each.slot <= pointer) continue;
    if (!is_in_place(each)) return unrepeatable_ = {site.stack};
    site.returns.push_back(each);
  }
  if (site.returns.empty()) return unrepeatable_ = {site.stack};
  if (known.size() == most_sites) known.erase(known.begin());
  return known.emplace_back(std::move(site));
}

const Stacks::Stack& Stacks::here() {
  Addresses found;
  _Unwind_Backtrace(note_frame, &found);
  return intern({found.list.data(), found.count});
}

// Modules are looked up now, because one may be unloaded before its objects turn out to leak.
const Stacks::Stack& Stacks::intern(std::span<const std::uintptr_t> found) {
  const std::vector addresses(found.begin(), found.end());
  const Stack*& known = seen_[addresses];
  if (known != nullptr) return *known;
  Stack stack;
  const std::string* const own = locate(reinterpret_cast<std::uintptr_t>(&note_frame)).module;
  for (const std::uintptr_t address : addresses) {
    const Place place = locate(address);
    if (place.module != own && !place.module->ends_with("/libweft-hooks.so"))
      stack.push_back(place);
  }
  if (found.size() < deepest) drop_start_up(stack);
  known = &*stacks_.insert(std::move(stack)).first;
  return *known;
}

Stacks::Place Stacks::locate(std::uintptr_t address) {
  const Module module = module_at(address);
  const auto [entry, added] = paths_.try_emplace(module.name);
  if (added) entry->second = path_of(module.name);
  return {&entry->second, address - module.bias, address};
}

std::vector<Frame> Stacks::frames_of(const Stack& stack) {
  std::vector<Frame> frames;
  for (const Place& place : stack) {
    frames.emplace_back(Frame{*place.module, place.offset}).function = function_at(place.address);
  }
  return frames;
}

}  // namespace weft::debug
