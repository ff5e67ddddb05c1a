// One line on stderr that says why something failed. Ordinary runs print nothing.
#pragma once

#include "base/result.hpp"
#include "base/text.hpp"

namespace weft::inspect {

void set_quiet(bool quiet);
/// For a forked child.
void restart_explanations();

/// Writes to stderr, whatever --quiet says. Of the control characters, only newlines pass.
void print(const std::string& lines);

/// Lines with the same pattern are of one kind, and each kind is rate-limited on its own.
/// Needs the adapter's lock. Keeps errno.
[[gnu::cold]] void explain_with(fmt::string_view pattern, fmt::format_args arguments) noexcept;

template <class... Args>
void explain(fmt::format_string<Args...> pattern, Args&&... arguments) {
  explain_with(pattern_of(pattern), fmt::make_format_args(arguments...));
}

/// Explains a refused call and gives its errno, for `return refuse(...)`.
template <class... Args>
Failure<Errno> refuse(int posix, fmt::format_string<Args...> pattern, Args&&... arguments) {
  explain_with(pattern_of(pattern), fmt::make_format_args(arguments...));
  return fail(posix);
}

/// Counts the lines of one kind: a burst, and after that one in each interval.
class RateLimit {
 public:
  static constexpr int burst = 10;
  static constexpr long interval_seconds = 5;

  bool admit(long now_seconds);
  /// The lines refused since the last call.
  unsigned take_suppressed() { return std::exchange(suppressed_, 0); }

 private:
  long spent_until_ = 0;
  unsigned suppressed_ = 0;
};

}  // namespace weft::inspect
