#include "link/udp/seating.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"
#include "fabric/lanes.hpp"

namespace weft::link::udp {
namespace {

std::optional<std::uint32_t> number_below(std::uint32_t limit, std::string_view digits) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc{} || end != digits.end() || number >= limit) return std::nullopt;
  return number;
}

// INDEX/SLOT/SLOT...
void add_seat(Seating& seating, std::string_view name) {
  const auto index = number_below(UINT16_MAX, take_until(name, "/"));
  if (!index || name.empty()) return;
  Seating::Seat seat{*index};
  while (!name.empty()) {
    const auto slot = number_below(wire::slot_count, take_until(name, "/"));
    if (!slot) return;
    seat.slots.push_back(wire::Slot{*slot});
  }
  seating.seats.push_back(std::move(seat));
}

// SPACE/PORT/ADDRESS/SLOT, from fabric::Ports::advertise.
void add_listener(Seating& seating, std::string_view name) {
  take_until(name, "/");
  const auto port = number_below(UINT16_MAX + 1, take_until(name, "/"));
  take_until(name, "/");
  if (const auto slot = number_below(wire::slot_count, name); slot && port)
    seating.listeners.push_back({static_cast<std::uint16_t>(*port), wire::Slot{*slot}});
}

}  // namespace

std::string Seating::Seat::name() const {
  std::string thing = text("seat/{}", index);
  for (const wire::Slot slot : slots) thing += text("/{}", static_cast<std::uint32_t>(slot));
  return fabric::host_names().of(thing);
}

Result<Seating> Seating::read() {
  const Result<std::string> table = read_file("/proc/thread-self/net/unix");
  if (!table && table.error().is_shortage()) return fail(table.error());
  return table ? parse(*table) : Seating{};
}

Seating Seating::parse(std::string_view table) {
  // A caller's socket bears its listener's name, but not this flag.
  constexpr std::string_view listening = " 00010000 0005 ";
  const std::string stem = " @" + fabric::host_names().of("");
  Seating seating;
  while (!table.empty()) {
    const std::string_view row = take_until(table, "\n");
    const std::size_t start = row.find(stem);
    if (start == std::string_view::npos) continue;
    std::string_view name = row.substr(start + stem.size());
    const std::string_view kind = take_until(name, "/");
    if (kind == "seat" && row.find(listening) < start) add_seat(seating, name);
    if (kind == "listen") add_listener(seating, name);
  }
  std::sort(seating.seats.begin(), seating.seats.end(),
            [](const Seat& one, const Seat& other) { return one.index < other.index; });
  return seating;
}

}  // namespace weft::link::udp
