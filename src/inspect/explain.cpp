#include "inspect/explain.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/mutex.hpp"
#include "base/no_cancel.hpp"
#include "base/no_write_signal.hpp"

namespace weft::inspect {
namespace {

constinit std::atomic<bool> silenced{false};
constinit Mutex limits_mutex;

// Fixed, so that it is sound whenever a fork copies it. Patterns that do not fit share the last.
RateLimit& limit_for(const char* pattern) {
  struct Entry {
    const char* pattern = nullptr;
    RateLimit limit;
  };
  static constinit std::array<Entry, 256> entries{};
  Entry& entry = *std::find_if(entries.begin(), entries.end() - 1, [&](const Entry& each) {
    return each.pattern == pattern || each.pattern == nullptr;
  });
  entry.pattern = pattern;
  return entry.limit;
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

void restart_explanations() { std::construct_at(&limits_mutex); }

void set_quiet(bool quiet) { silenced = quiet; }

void explain_with(fmt::string_view pattern, fmt::format_args arguments) noexcept {
  if (silenced) return;
  const int saved = errno;
  try {
    using namespace std::chrono;
    Lock held(limits_mutex);
    RateLimit& limit = limit_for(pattern.data());
    if (limit.admit(duration_cast<seconds>(steady_clock::now().time_since_epoch()).count())) {
      const unsigned missed = limit.take_suppressed();
      held.unlock();
      std::string line = "weft: " + printable(format_arguments(pattern, arguments));
      if (missed != 0) line += text(" ({} like this were not shown)", missed);
      print(line + '\n');
    }
  } catch (const std::exception&) {
    // Out of memory: the caller's status still stands, only the explanation is lost.
  }
  errno = saved;
}

}  // namespace weft::inspect
