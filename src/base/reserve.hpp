// Memory set aside for when the heap fails, so that work which has begun can finish.
//
// An event, a flush or a teardown has nobody to report ENOMEM to, and half of one would leave the
// program waiting. So the library's `operator new` falls back on this reserve, and new work is
// refused before it begins. Nothing here needs a lock, and the pages are untouched until needed.
#pragma once

#include <cstddef>

namespace weft::reserve {

/// Null if there is no such block left.
void* take(std::size_t size, std::size_t alignment) noexcept;
/// False if `block` is not from the reserve.
bool give_back(void* block) noexcept;

/// The reserve has been drawn on, and the heap still fails. The program's calls that create
/// something are then refused.
bool heap_is_exhausted() noexcept;
/// And so much of it is taken that peers' connect requests must be turned away too.
bool is_low() noexcept;

}  // namespace weft::reserve
