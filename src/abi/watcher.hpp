// The adapter's side of the preloaded hooks. Without them these do nothing.
#pragma once

#include "pin/span.hpp"

namespace weft::abi {

/// Call it outside the lock.
void attach_to_hooks();

/// From now on the sharing of pages may cut the program's mappings.
void expect_cut_mappings();

/// Whether any of the span maps a file that could be cut short.
bool is_in_file(pin::Span span);

/// Lets the heap have back what was held for pages that are no longer pinned.
void release_heap();

}  // namespace weft::abi
