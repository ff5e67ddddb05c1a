#pragma once

#include <chrono>

namespace weft::inspect {

/// How long a wait that may never end goes unexplained.
inline constexpr std::chrono::seconds patience{5};

}  // namespace weft::inspect
