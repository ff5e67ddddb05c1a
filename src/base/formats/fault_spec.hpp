// The grammar of --fault and `weft inject`: NAME[:KEY=VALUE,...].
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/formats/calls.hpp"
#include "base/result.hpp"

namespace weft {

enum class FaultKind : std::uint8_t {
  call,
  memlock,
  completion,
  // Packets:
  drop,
  duplicate,
  reorder,
  delay,
  // Events:
  reset,
  qp_error,
  port_down,
  port_up,
  address_change,
  device_removal,
};

constexpr bool is_event(FaultKind kind) { return kind >= FaultKind::reset; }
constexpr bool is_packet_fault(FaultKind kind) {
  return kind >= FaultKind::drop && !is_event(kind);
}

struct FaultSpec {
  std::string text;  // as it was typed
  FaultKind kind{};
  std::optional<Call> call;

  // When it fires. Occasions are calls, packets or operations, as the kind has it.
  std::chrono::nanoseconds at{};  // occasions before this time do not count
  std::uint64_t nth = 0;
  std::uint64_t after = 0;
  double probability = 1;
  std::uint64_t count = UINT64_MAX;
  std::uint64_t process = 0;  // zero for all
  std::uint64_t qp = 0;       // likewise
  std::string device;         // empty for all

  // What it does.
  int error = 0;
  std::uint32_t status = 0;
  bool on_receives = false;
  std::chrono::nanoseconds span{};  // of a delay or an outage, or the most that reorder waits
  std::uint64_t limit = 0;

  bool waits_for_occasion() const { return nth != 0 || after != 0 || probability < 1; }
};

struct FaultForm {
  std::string_view name;
  FaultKind kind;
  std::vector<std::string_view> own_keys;
  std::string_view needed;   // the key that it cannot do without
  std::string_view meaning;  // for the man page
};

/// All but those that are named after a call.
std::vector<FaultForm> fault_forms();

/// A line end serves too.
inline constexpr char fault_separator = ';';

/// The error says what was expected, and quotes the word that stands in its place.
Result<std::vector<FaultSpec>, std::string> parse_faults(std::string_view list);

/// Says why a fault cannot happen on this kind of wire.
Result<void, std::string> check_wire(const FaultSpec& fault, bool iwarp);

/// In decimal, or in hexadecimal after "0x".
std::optional<std::uint64_t> parse_number(std::string_view word);
/// A number with a unit: us, ms or s.
std::optional<std::chrono::nanoseconds> parse_time(std::string_view word);

/// "ENOMEM", or the number if it has no name.
std::string errno_name(int posix);
const char* completion_status_name(std::uint32_t status);

}  // namespace weft
