// How --hardware tells Weft's libraries from the system's.
#pragma once

namespace weft {

/// Weft's libibverbs defines it, and its librdmacm needs it.
inline constexpr const char* weft_only_symbol = "weft_rdmacm_calls";

}  // namespace weft
