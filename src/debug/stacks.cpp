#include "debug/stacks.hpp"

#include <unwind.h>

#include <cstdlib>
#include <memory>

#include "debug/modules.hpp"

namespace weft::debug {
namespace {

constexpr std::size_t deepest = 48;

struct Addresses {
  std::array<std::uintptr_t, deepest> list;
  std::size_t count = 0;
};

_Unwind_Reason_Code note_frame(_Unwind_Context* context, void* argument) {
  Addresses& found = *static_cast<Addresses*>(argument);
  // A return address may belong to the next line, or the next function.
  if (const std::uintptr_t next = _Unwind_GetIP(context)) found.list[found.count++] = next - 1;
  return found.count == deepest ? _URC_END_OF_STACK : _URC_NO_REASON;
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

// Modules are looked up now, because one may be unloaded before its objects turn out to leak.
const Stacks::Stack& Stacks::here() {
  Addresses found;
  _Unwind_Backtrace(note_frame, &found);
  const std::vector addresses(found.list.begin(), found.list.begin() + found.count);
  const Stack*& known = seen_[addresses];
  if (known != nullptr) return *known;
  Stack stack;
  const std::string* const own = locate(reinterpret_cast<std::uintptr_t>(&note_frame)).module;
  for (const std::uintptr_t address : addresses) {
    if (const Place place = locate(address); place.module != own) stack.push_back(place);
  }
  if (found.count < deepest) drop_start_up(stack);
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
