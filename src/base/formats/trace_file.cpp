#include "base/formats/trace_file.hpp"

#include <sys/file.h>

#include "base/no_cancel.hpp"
#include "base/no_write_signal.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

// Each later event brings its own comma.
constexpr std::string_view trace_head = R"([{"name":"weft","ph":"M","pid":0,"args":{}})";
constexpr std::string_view trace_tail = "\n]\n";

}  // namespace

Result<Descriptor, std::string> open_trace_file(const std::string& path, bool replaced) {
  const NoCancel guard;
  const auto begins_a_trace = [](std::string_view head) {
    return head.starts_with(trace_head.substr(0, trace_head.find(',')));
  };
  Result<Descriptor, std::string> file = open_private(path, {"a trace", begins_a_trace});
  if (!file) return fail(text("cannot trace to '{}': {}", path, file.error()));
  const int number = file->number();
  // Each writer keeps a shared lock, and the events of one that is still there stay.
  const bool is_alone = flock(number, LOCK_EX | LOCK_NB) == 0;
  off_t size = replaced && is_alone ? 0 : lseek(number, 0, SEEK_END);
  std::string end(trace_tail.size(), '\0');
  if (pread(number, end.data(), end.size(), size - std::ssize(end)) > 0 && end == trace_tail)
    size -= std::ssize(end);
  if (is_alone &&
      (ftruncate(number, size) != 0 || (size == 0 && write_without_signal(number, trace_head) < 0)))
    return fail(text("cannot trace to '{}': {}", path, errno_text(errno)));
  flock(number, LOCK_SH);
  return file;
}

void close_trace_file(const Descriptor& file) {
  if (flock(file.number(), LOCK_EX | LOCK_NB) == 0) write_without_signal(file.number(), trace_tail);
}

std::string json_string(std::string_view words) {
  std::string quoted = "\"";
  for (const char letter : printable(words)) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

}  // namespace weft
