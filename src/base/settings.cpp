#include "base/settings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "base/text.hpp"

namespace weft {
namespace {

using namespace std::string_view_literals;
using Stored = Result<void, std::string_view>;

// Fabric names go into socket names, which hold 107 bytes in all.
constexpr std::size_t longest_fabric_name = 32;

template <bool Settings::*flag>
Stored store_flag(Settings& settings, std::string_view value) {
  if (value != "0" && value != "1") return fail("0 or 1"sv);
  settings.*flag = value == "1";
  return {};
}

Stored store_wire(Settings& settings, std::string_view value) {
  if (value != "auto" && value != "local" && value != "roce") return fail("auto, local or roce"sv);
  settings.wire = value == "auto" ? Wire::automatic : value == "local" ? Wire::local : Wire::roce;
  return {};
}

Stored store_link(Settings& settings, std::string_view value) {
  if (value != "ethernet" && value != "infiniband") return fail("ethernet or infiniband"sv);
  settings.link = value == "ethernet" ? LinkLayer::ethernet : LinkLayer::infiniband;
  return {};
}

Stored store_fabric(Settings& settings, std::string_view value) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  };
  if (value.empty() || value.size() > longest_fabric_name ||
      !std::all_of(value.begin(), value.end(), allowed)) {
    return fail("1 to 32 letters, digits, '-', '_' or '.'"sv);
  }
  settings.fabric = value;
  return {};
}

Stored store_part_id(Settings& settings, std::string_view value) {
  const bool hexadecimal = value.starts_with("0x");
  if (hexadecimal) value.remove_prefix(2);
  std::uint16_t number = 0;
  const char* const end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, number, hexadecimal ? 16 : 10);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return fail("a number from 0 to 65535"sv);
  settings.part_id = number;
  return {};
}

constexpr std::array table{
    Setting{"wire", "WEFT_WIRE", "auto|local|roce", "auto",
            "How to reach peers: auto takes shared memory on this host and RoCE v2 to others, "
            "local never opens a network socket, and roce uses UDP even on this host",
            store_wire},
    Setting{"link", "WEFT_LINK", "ethernet|infiniband", "ethernet",
            "The port's link layer; infiniband gives LIDs, for programs that pass no GID, and "
            "works on one host only",
            store_link},
    Setting{"rings-only", "WEFT_RINGS_ONLY", "", "0",
            "Give no peer direct access to this process's memory",
            store_flag<&Settings::rings_only>},
    Setting{"fabric", "WEFT_FABRIC", "NAME", "default",
            "Meet only the processes on this host that use the same name", store_fabric},
    Setting{"part-id", "WEFT_PART_ID", "NUMBER", "1",
            "The vendor part id to report; perftest uses inline data and ibv_wr_* on 4119",
            store_part_id},
    Setting{"quiet", "WEFT_QUIET", "", "0", "Do not explain failures on stderr",
            store_flag<&Settings::quiet>},
};

}  // namespace

std::span<const Setting> setting_table() { return table; }

Result<Settings, std::string> read_settings() {
  Settings settings;
  for (const Setting& setting : table) {
    const char* const given = std::getenv(setting.variable.data());
    const std::string_view value = given != nullptr && *given != '\0' ? given : setting.fallback;
    if (const Stored stored = setting.store(settings, value); !stored) {
      return fail(text("{} is '{}'; expected {}", setting.variable, value, stored.error()));
    }
  }
  if (settings.wire == Wire::roce && settings.link == LinkLayer::infiniband) {
    return fail(std::string("WEFT_WIRE is 'roce', which needs WEFT_LINK to be 'ethernet'"));
  }
  return settings;
}

}  // namespace weft
