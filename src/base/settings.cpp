#include "base/settings.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

using namespace std::string_view_literals;
using namespace std::string_literals;
using Stored = Result<void, std::string>;

// Fabric names go into socket names, which hold 107 bytes in all.
constexpr std::size_t longest_fabric_name = 32;

template <bool Settings::*flag>
Stored store_flag(Settings& settings, std::string_view value) {
  if (value != "0" && value != "1") return fail("0 or 1"s);
  settings.*flag = value == "1";
  return {};
}

/// `names` are in the order of the enumeration.
template <class Choice>
Stored store_choice(Choice& choice, std::span<const std::string_view> names, std::string_view value,
                    std::string_view expected) {
  const auto found = std::ranges::find(names, value);
  if (found == names.end()) return fail(text("{}", expected));
  choice = static_cast<Choice>(found - names.begin());
  return {};
}

Stored store_wire(Settings& settings, std::string_view value) {
  constexpr std::array names{"auto"sv, "local"sv, "roce"sv, "iwarp"sv};
  return store_choice(settings.wire, names, value, "auto, local, roce or iwarp");
}

Stored store_mpa_start(Settings& settings, std::string_view value) {
  constexpr std::array names{"1"sv, "2"sv, "p2p"sv};
  return store_choice(settings.mpa_start, names, value, "1, 2 or p2p");
}

Stored store_link(Settings& settings, std::string_view value) {
  constexpr std::array names{"ethernet"sv, "infiniband"sv};
  return store_choice(settings.link, names, value, "ethernet or infiniband");
}

Stored store_devices(Settings& settings, std::string_view value) {
  return settings.devices.parse_devices(value);
}

Stored store_device_names(Settings& settings, std::string_view value) {
  return settings.devices.parse_names(value);
}

Stored store_fabric(Settings& settings, std::string_view value) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  };
  if (value.empty() || value.size() > longest_fabric_name ||
      !std::all_of(value.begin(), value.end(), allowed)) {
    return fail("1 to 32 letters, digits, '-', '_' or '.'"s);
  }
  settings.fabric = value;
  return {};
}

Stored store_part_id(Settings& settings, std::string_view value) {
  const std::optional<std::uint64_t> number = parse_number(value);
  if (!number || *number > UINT16_MAX) return fail("a number from 0 to 65535"s);
  settings.part_id = *number;
  return {};
}

template <std::string Settings::*field>
Stored store_text(Settings& settings, std::string_view value) {
  settings.*field = value;
  return {};
}

Stored store_faults(Settings& settings, std::string_view value) {
  WEFT_CHECK(parse_faults(value));
  settings.faults = value;
  return {};
}

Stored store_seed(Settings& settings, std::string_view value) {
  settings.seed = parse_number(value);
  if (!settings.seed && !value.empty()) return fail("a number below 2^64"s);
  return {};
}

constexpr std::array table{
    Setting{"wire", "WEFT_WIRE", "auto|local|roce|iwarp", "auto",
            "How to reach peers: auto takes shared memory on this host and RoCE v2 to others, "
            "local never opens a network socket, roce uses UDP even on this host, and iwarp makes "
            "the device an iWARP adapter on TCP",
            store_wire},
    Setting{"link", "WEFT_LINK", "ethernet|infiniband", "ethernet",
            "The port's link layer; infiniband gives LIDs, for programs that pass no GID, and "
            "works on one host only",
            store_link},
    Setting{"devices", "WEFT_DEVICES", "N|each|INTERFACE,...", "",
            "In place of one device on the main interface: that many on it, one on each interface "
            "that has an address, or one on each that is listed",
            store_devices},
    Setting{"device-names", "WEFT_DEVICE_NAMES", "NAME,...", "weft%d",
            "What the devices are called, as in mlx5_0,mlx5_1; %d stands for a device's number",
            store_device_names},
    Setting{"mpa", "WEFT_MPA", "1|2|p2p", "p2p",
            "How an iWARP client starts a connection: by MPA revision 1, by revision 2, or by "
            "revision 2 with peer-to-peer start-up, which lets the server send first",
            store_mpa_start},
    Setting{"mpa-crc", "WEFT_MPA_CRC", "", "0",
            "Ask for CRC32C on iWARP connections; it is on if either side asks",
            store_flag<&Settings::mpa_crc>},
    Setting{"rings-only", "WEFT_RINGS_ONLY", "", "0",
            "Give no peer direct access to this process's memory",
            store_flag<&Settings::rings_only>},
    Setting{"share-pages", "WEFT_SHARE_PAGES", "", "0",
            "Let peers on this host map the pages of regions, so that a WRITE or READ is a memcpy; "
            "what another thread stores to a range while it is being registered or deregistered is "
            "lost",
            store_flag<&Settings::share_pages>},
    Setting{"no-keeper", "WEFT_NO_KEEPER", "", "0",
            "Start no helper process to answer other hosts while this one is stopped or dead",
            store_flag<&Settings::no_keeper>},
    Setting{"fabric", "WEFT_FABRIC", "NAME", "default",
            "On this host, meet only the processes that use the same name; other hosts reach every "
            "fabric",
            store_fabric},
    Setting{"part-id", "WEFT_PART_ID", "NUMBER", "1",
            "The vendor part id to report; perftest uses inline data and ibv_wr_* on 4119",
            store_part_id},
    Setting{"quiet", "WEFT_QUIET", "", "0", "Do not explain failures on stderr",
            store_flag<&Settings::quiet>},
    Setting{"check", "WEFT_CHECK", "", "0",
            "Report leaks, wrong teardown, misused buffers and code that works only by luck",
            store_flag<&Settings::check>},
    Setting{"trap", "WEFT_TRAP", "", "0",
            "Raise SIGTRAP at the first finding, which stops a debugger there; implies --check",
            store_flag<&Settings::trap>},
    Setting{"suppressions", "WEFT_SUPPRESSIONS", "FILE", "",
            "Silence the findings that match a line KIND:PATTERN of this file",
            store_text<&Settings::suppressions>},
    Setting{"fault", "WEFT_FAULT", "SPEC", "",
            "Make something fail, as in ibv_reg_mr:errno=ENOMEM,nth=3 or drop:p=0.02 or "
            "device-removal:at=2s. May be repeated; in the variable, join them by semicolons",
            store_faults, fault_separator},
    Setting{"worst-case", "WEFT_WORST_CASE", "", "0",
            "Be as late, as disorderly and as tight as the specification allows",
            store_flag<&Settings::worst_case>},
    Setting{"seed", "WEFT_SEED", "NUMBER", "",
            "Make the random choices of faults and of --worst-case repeat", store_seed},
    Setting{"capture", "WEFT_CAPTURE", "FILE", "",
            "Record all packets, local ones too, as pcapng that Wireshark decodes",
            store_text<&Settings::capture>},
    Setting{"trace", "WEFT_TRACE", "", "0", "Show each call, request and completion on stderr",
            store_flag<&Settings::trace>},
    Setting{"trace-filter", "WEFT_TRACE_FILTER", "WORD,...", "",
            "Trace only the calls whose names hold one of these words, and none that begins with !",
            store_text<&Settings::trace_filter>},
    Setting{"trace-file", "WEFT_TRACE_FILE", "FILE", "",
            "Write the trace as JSON for Perfetto, with an arrow from each send to its receive",
            store_text<&Settings::trace_file>},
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
  if ((settings.wire == Wire::roce || settings.wire == Wire::iwarp) &&
      settings.link == LinkLayer::infiniband) {
    return fail(text("WEFT_WIRE is '{}', which needs WEFT_LINK to be 'ethernet'",
                     settings.wire == Wire::roce ? "roce" : "iwarp"));
  }
  WEFT_CHECK(settings.devices.names_for(settings.devices.count()));
  WEFT_TRY(faults, parse_faults(settings.faults));
  for (const FaultSpec& fault : faults) WEFT_CHECK(check_wire(fault, settings.wire == Wire::iwarp));
  settings.check |= settings.trap;
  settings.trace |= !settings.trace_filter.empty() && settings.trace_file.empty();
  // These see only what passes through the transport.
  if (settings.check || !faults.empty() || settings.worst_case || !settings.capture.empty())
    settings.rings_only = true;
  return settings;
}

}  // namespace weft
