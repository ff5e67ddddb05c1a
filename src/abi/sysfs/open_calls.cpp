// The `open` and `fopen` families.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <string_view>

#include "abi/sysfs/descriptor.hpp"
#include "abi/sysfs/interpose.hpp"
#include "base/no_cancel.hpp"

namespace weft::abi::sysfs {
namespace {

/// The mode argument exists only when a file may be made.
mode_t mode_argument(int flags, va_list arguments) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return creates ? va_arg(arguments, mode_t) : 0;
}

Last last_for(int flags) { return (flags & O_NOFOLLOW) != 0 ? Last::kept : Last::followed; }

template <class... Mode>
int open_path(auto next, const char* path, int flags, Mode... mode) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, flags, mode...); },
      [&](const Node& node) { return open_node(node, flags); }, last_for(flags));
}

template <class... Mode>
int open_below(auto next, int folder, const char* path, int flags, Mode... mode) {
  return route(
      folder, path, [&](const char* real) { return next(folder, real, flags, mode...); },
      [&](const Node& node) { return open_node(node, flags); }, last_for(flags));
}

int flags_of(std::string_view mode) {
  mode = mode.substr(0, mode.find(','));
  const bool reads_only = mode.starts_with('r') && mode.find('+') == std::string_view::npos;
  return (reads_only ? O_RDONLY : O_RDWR) |
         (mode.find('e') == std::string_view::npos ? 0 : O_CLOEXEC);
}

FILE* open_stream(FILE* (*next)(const char*, const char*), const char* path, const char* mode) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, mode); },
      [&](const Node& node) -> FILE* {
        const NoCancel uninterrupted;
        const int descriptor = open_node(node, flags_of(mode));
        if (descriptor < 0) return nullptr;
        FILE* const stream = fdopen(descriptor, mode);
        const KeepErrno keep;
        if (stream == nullptr) close(descriptor);
        return stream;
      });
}

FILE* reopen_stream(auto next, const char* path, const char* mode, FILE* stream) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, mode, stream); },
      [&](const Node& node) -> FILE* {
        const NoCancel uninterrupted;
        const int descriptor = open_node(node, flags_of(mode) | O_CLOEXEC);
        if (descriptor < 0) return nullptr;
        // Only libc can reset a stream, and it wants a path.
        std::array<char, 48> alias{};
        std::snprintf(alias.data(), alias.size(), "/proc/thread-self/fd/%d", descriptor);
        FILE* const reopened = next(alias.data(), mode, stream);
        const KeepErrno keep;
        close(descriptor);
        return reopened;
      });
}

}  // namespace

WEFT_INTERPOSE(int, open, const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_argument(flags, arguments);
  va_end(arguments);
  return open_path(WEFT_NEXT(open), path, flags, mode);
}

WEFT_INTERPOSE(int, open64, const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_argument(flags, arguments);
  va_end(arguments);
  return open_path(WEFT_NEXT(open64), path, flags, mode);
}

WEFT_INTERPOSE(int, openat, int folder, const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_argument(flags, arguments);
  va_end(arguments);
  return open_below(WEFT_NEXT(openat), folder, path, flags, mode);
}

WEFT_INTERPOSE(int, openat64, int folder, const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_argument(flags, arguments);
  va_end(arguments);
  return open_below(WEFT_NEXT(openat64), folder, path, flags, mode);
}

// Programs built with _FORTIFY_SOURCE call these four.
WEFT_INTERPOSE(int, __open_2, const char* path, int flags) {
  return open_path(WEFT_NEXT(__open_2), path, flags);
}

WEFT_INTERPOSE(int, __open64_2, const char* path, int flags) {
  return open_path(WEFT_NEXT(__open64_2), path, flags);
}

WEFT_INTERPOSE(int, __openat_2, int folder, const char* path, int flags) {
  return open_below(WEFT_NEXT(__openat_2), folder, path, flags);
}

WEFT_INTERPOSE(int, __openat64_2, int folder, const char* path, int flags) {
  return open_below(WEFT_NEXT(__openat64_2), folder, path, flags);
}

WEFT_INTERPOSE(FILE*, fopen, const char* path, const char* mode) {
  return open_stream(WEFT_NEXT(fopen), path, mode);
}

WEFT_INTERPOSE(FILE*, fopen64, const char* path, const char* mode) {
  return open_stream(WEFT_NEXT(fopen64), path, mode);
}

WEFT_INTERPOSE(FILE*, freopen, const char* path, const char* mode, FILE* stream) {
  return reopen_stream(WEFT_NEXT(freopen), path, mode, stream);
}

WEFT_INTERPOSE(FILE*, freopen64, const char* path, const char* mode, FILE* stream) {
  return reopen_stream(WEFT_NEXT(freopen64), path, mode, stream);
}

}  // namespace weft::abi::sysfs
