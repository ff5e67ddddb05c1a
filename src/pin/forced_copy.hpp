// Copies that get past mprotect, as DMA does, and leave the protection as it is.
#pragma once

#include <cstddef>
#include <optional>

#include "pin/span.hpp"

namespace weft::pin {

// Both are false if a page is missing, or is private and /proc cannot be used.
bool read_by_force(std::byte* to, const std::byte* address, std::size_t length);
bool write_by_force(std::byte* address, const std::byte* from, std::size_t length);

/// A new private mapping with the same bytes. Sets errno on failure: EFAULT if they cannot be read.
std::optional<Span> copy_pages_out(Span pages);

}  // namespace weft::pin
