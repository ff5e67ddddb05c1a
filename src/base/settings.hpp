// The one table behind the options of `weft run` and the WEFT_* variables.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/formats/device_spec.hpp"
#include "base/result.hpp"

namespace weft {

enum class Wire { automatic, local, roce, iwarp };
enum class MpaStart { revision_1, revision_2, peer_to_peer };
enum class LinkLayer { ethernet, infiniband };

struct Settings {
  Wire wire{};
  LinkLayer link{};
  DeviceSpec devices;
  bool rings_only{};
  bool share_pages{};
  bool no_keeper{};
  bool quiet{};
  std::string fabric;
  std::uint32_t part_id{};
  MpaStart mpa_start{};
  bool mpa_crc{};
  bool check{};
  bool trap{};
  std::string suppressions;
  std::string faults;  // a list that parse_faults() accepts
  std::optional<std::uint64_t> seed;
  bool worst_case{};
  std::string capture;
  bool trace{};
  std::string trace_filter;
  std::string trace_file;

  /// Whether the debug room is to hear of every call.
  bool watches_calls() const {
    return check || !faults.empty() || worst_case || trace || !trace_file.empty();
  }

  bool may_use_roce() const {
    return (wire == Wire::automatic || wire == Wire::roce) && link == LinkLayer::ethernet;
  }
};

struct Setting {
  std::string_view option;    // without the dashes
  std::string_view variable;  // ends in a NUL, so data() suits getenv
  std::string_view syntax;    // empty for a flag, whose variable is 0 or 1
  std::string_view fallback;
  std::string_view help;
  /// Stores `value`, or says what would have been accepted.
  Result<void, std::string> (*store)(Settings& settings, std::string_view value);
  /// For an option that may be given many times, what joins the values in its variable.
  char separator = '\0';
};

std::span<const Setting> setting_table();

/// The defaults, overridden by the environment; an empty variable counts as unset.
/// The error is a sentence that names the variable at fault.
Result<Settings, std::string> read_settings();

/// Set by `weft run --require-traffic`, not by users: the abstract name, without its leading NUL,
/// of a Unix datagram socket. Each process sends it one byte when it first moves RDMA data.
inline constexpr const char* traffic_socket_variable = "WEFT_TRAFFIC_SOCKET";

}  // namespace weft
