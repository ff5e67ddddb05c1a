// What --check has found.
#pragma once

#include <array>

#include "base/formats/record.hpp"

namespace weft {

enum class Mistake : std::uint8_t {
  leak,
  wrong_order,
  double_destroy,
  use_after_destroy,
  bad_handle,
  blocked_destroy,
  buffer_changed,
  region_in_use,
  unmapped,
  overlapping_receives,
  wrong_key,
  small_cq,
  never_signaled,
  buffer_freed,
  receive_changed,
  stack_buffer,
  unportable,
};

struct MistakeInfo {
  std::string_view name;
  std::string_view meaning;  // for the man page
};

/// In the order of the enumeration.
inline constexpr auto mistakes = std::to_array<MistakeInfo>({
    {"leak", "An object or an unacknowledged event is left at the end"},
    {"wrong-order", "A parent is destroyed before its child"},
    {"double-destroy", "An object is destroyed twice"},
    {"use-after-destroy", "An object is used after it has been destroyed"},
    {"bad-handle", "A handle is null or unknown"},
    {"blocked-destroy", "A destroy waits for events to be acknowledged"},
    {"buffer-changed", "A send's bytes change between its post and its completion"},
    {"region-in-use", "A region is deregistered under a request"},
    {"unmapped", "A key is used after its pages were unmapped"},
    {"overlapping-receives", "Two posted receives share memory"},
    {"wrong-key", "An lkey is used as an rkey, or the other way round"},
    {"small-cq", "More requests are outstanding than their CQ can hold"},
    {"never-signaled", "A send queue is full of requests that are not signaled"},
    {"buffer-freed", "A posted buffer is given to free or realloc"},
    {"receive-changed", "A receive's bytes are written before its completion is polled"},
    {"stack-buffer", "A posted buffer lies in a function that has returned"},
    {"unportable", "The program works only on Mellanox's adapters, or only on one host"},
});

struct Frame {
  std::string module;
  std::uint64_t offset = 0;  // of the call instruction, as the module's file counts
  // Where known:
  std::string function;
  std::string file;
  std::uint64_t line = 0;

  std::string to_string() const;
};

/// A stack, innermost frame first, and the call that it led to.
struct Trace {
  std::string role;  // "found", "posted", "created", "destroyed" or "failed"
  std::string call;
  std::string object;  // what was created or destroyed
  std::vector<Frame> frames;
};

void append_trace(Record& record, const Trace& trace);
std::vector<Trace> traces_in(const Record& record);

struct Finding {
  std::string kind;
  std::string call;    // "exit" at the end, and empty for what a peer's request reveals
  std::string object;  // its type, such as "queue pair"
  std::string message;
  std::string program;
  std::uint64_t pid = 0;
  std::vector<Trace> traces;

  static Finding from(const Record& record);
  Record to_record() const;
  /// Whole lines, safe for a terminal.
  std::string to_string() const;
};

}  // namespace weft
