// Tells AddressSanitizer and valgrind which bytes are the adapter's, so that they stop at the line
// that touches them. Under --check the kernel does the adapter's own copies, which neither sees.
#pragma once

#include "pin/span.hpp"

namespace weft::debug {

void mark_as_lent(pin::Span bytes);
void mark_as_returned(pin::Span bytes);

}  // namespace weft::debug
