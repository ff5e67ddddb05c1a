// How `weft ps`, `weft top` and `weft inject` reach a process that has the device open.
//
// The process listens on the abstract socket weft/FABRIC/control/SLOT. A caller of the same user,
// or root, sends one record, and gets one byte with a memfd that holds the records of the answer.
#pragma once

#include <cstddef>
#include <string_view>

namespace weft::control {

inline constexpr std::string_view socket_name = "control";
inline constexpr std::size_t longest_request = 4096;

// The types of request. Each answer begins with a record of the type "process".
inline constexpr const char* list_objects = "objects";
inline constexpr const char* read_counters = "counters";
inline constexpr const char* list_waits = "waits";
inline constexpr const char* inject = "inject";
inline constexpr const char* withdraw = "withdraw";

}  // namespace weft::control
