#include "abi/preload/mappings.hpp"

#include <span>

namespace weft::preload {
namespace {

template <class Number>
void raise_to(std::atomic<Number>& number, Number least) {
  for (Number seen = number.load(); seen < least && !number.compare_exchange_weak(seen, least);) {
  }
}

/// The end of an entry that one thread is changing. It makes the entry empty.
constexpr std::uintptr_t reserved = 1;

}  // namespace

constinit Mappings files;
constinit Mappings segments;

void Mappings::add(pin::Span pages) {
  if (pages.empty()) return;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    std::uintptr_t free = 0;
    if (entry.end.load() != free || !entry.end.compare_exchange_strong(free, reserved)) continue;
    entry.start = pages.start;
    entry.end = pages.end;
    return raise_to(used_, index + 1);
  }
  raise_to(rest_start_inverted_, ~pages.start);
  raise_to(rest_end_, pages.end);
}

void Mappings::forget(pin::Span pages) {
  for (Entry& entry : std::span(entries_).first(used_)) {
    std::uintptr_t end = entry.end;
    if (end > reserved && pages.contains({entry.start, end}))
      entry.end.compare_exchange_strong(end, 0);
  }
}

bool Mappings::overlaps(pin::Span span) const {
  return span.overlaps({~rest_start_inverted_, rest_end_}) ||
         std::ranges::any_of(std::span(entries_).first(used_),
                             [&](const Entry& entry) { return span.overlaps(entry.span()); });
}

pin::Span Mappings::starting_at(std::uintptr_t address) const {
  for (const Entry& entry : std::span(entries_).first(used_)) {
    if (const pin::Span span = entry.span(); span.start == address && !span.empty()) return span;
  }
  return {};
}

}  // namespace weft::preload
