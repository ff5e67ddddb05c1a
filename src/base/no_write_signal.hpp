// Writing that fails with an errno where the kernel would also end the program.
#pragma once

#include <sys/types.h>

#include <string_view>

namespace weft {

/// One `write` that raises neither SIGXFSZ, at RLIMIT_FSIZE, nor SIGPIPE, and is no cancellation
/// point. The program's dispositions and pending signals stay as they are.
ssize_t write_without_signal(int descriptor, std::string_view bytes) noexcept;

}  // namespace weft
