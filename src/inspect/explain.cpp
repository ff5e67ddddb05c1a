#include "inspect/explain.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "base/no_cancel.hpp"
#include "base/no_write_signal.hpp"

namespace weft::inspect {
namespace {

bool silenced = false;

RateLimit& limit_for(const char* pattern) {
  // Never destroyed: the progress thread runs on while the process exits.
  static auto* const limits = new std::map<const char*, RateLimit>;
  return (*limits)[pattern];
}

}  // namespace

// A full pipe must not stall the adapter.
void print(const std::string& lines) {
  const std::string shown = printable(lines, "\n");
  const NoCancel guard;
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  constexpr int patience_ms = 100;
  if (poll(&output, 1, patience_ms) == 1 && output.revents == POLLOUT)
    write_without_signal(STDERR_FILENO, shown);
}

bool RateLimit::admit(long now_seconds) {
  spent_until_ = std::max(spent_until_, now_seconds);
  if (spent_until_ - now_seconds > (burst - 1) * interval_seconds) {
    ++suppressed_;
    return false;
  }
  spent_until_ += interval_seconds;
  return true;
}

void set_quiet(bool quiet) { silenced = quiet; }

void explain_with(fmt::string_view pattern, fmt::format_args arguments) noexcept {
  if (silenced) return;
  const int saved = errno;
  try {
    using namespace std::chrono;
    RateLimit& limit = limit_for(pattern.data());
    if (limit.admit(duration_cast<seconds>(steady_clock::now().time_since_epoch()).count())) {
      std::string line = "weft: " + printable(format_arguments(pattern, arguments));
      if (const unsigned missed = limit.take_suppressed(); missed != 0) {
        line += text(" ({} like this were not shown)", missed);
      }
      print(line + '\n');
    }
  } catch (const std::exception&) {
    // Out of memory: the caller's status still stands, only the explanation is lost.
  }
  errno = saved;
}

}  // namespace weft::inspect
