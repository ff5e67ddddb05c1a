// What `weft sweep` and the library that it preloads agree on.
#pragma once

#include <array>
#include <csignal>

namespace weft::witness {

inline constexpr const char* library_name = "libweft-witness.so";

/// Set by `weft sweep`, not by users: the folder in which the processes of a run leave evidence.
inline constexpr const char* folder_variable = "WEFT_EVIDENCE";
/// An empty file, signal.NUMBER.PID.PROGRAM. The last part is empty if the parent made it.
inline constexpr const char* signal_prefix = "signal";
/// Every other file holds reports of a sanitizer, which adds its PID to this name.
inline constexpr const char* log_prefix = "sanitizer";

struct Signal {
  int number;
  const char* name;
};
inline constexpr std::array<Signal, 7> crash_signals{{{SIGSEGV, "SIGSEGV"},
                                                      {SIGBUS, "SIGBUS"},
                                                      {SIGABRT, "SIGABRT"},
                                                      {SIGILL, "SIGILL"},
                                                      {SIGFPE, "SIGFPE"},
                                                      {SIGTRAP, "SIGTRAP"},
                                                      {SIGSYS, "SIGSYS"}}};

}  // namespace weft::witness
