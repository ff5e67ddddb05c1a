// What --check has found, and the suppressions that silence it.
#pragma once

#include <array>

#include "base/formats/record.hpp"
#include "base/result.hpp"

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
};

/// In the order of the enumeration.
inline constexpr auto mistake_names = std::to_array<std::string_view>(
    {"leak", "wrong-order", "double-destroy", "use-after-destroy", "bad-handle", "blocked-destroy",
     "buffer-changed", "region-in-use", "unmapped", "overlapping-receives", "wrong-key", "small-cq",
     "never-signaled"});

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
  std::string role;  // "found", "created", "destroyed" or "failed"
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

/// Lines of KIND:PATTERN. A finding is silenced if the pattern occurs in the function, the source
/// file or the module of any of its frames.
class Suppressions {
 public:
  /// An empty path gives none. The error names the line at fault.
  static Result<Suppressions, std::string> load(const std::string& path);

  bool silence(const Finding& finding) const;

 private:
  struct Rule {
    std::string kind;
    std::string glob;
  };
  std::vector<Rule> rules_;
};

}  // namespace weft
