// Makes this process run out of memory or descriptors, as far as the adapter can tell.
#pragma once

#include <string>

namespace suite {

struct Shortage {
  enum Kind {
    none,
    one_allocation,  ///< the allocation number `start` fails
    all_memory,      ///< every allocation from number `start` on fails
    descriptors,     ///< from step `start` on, only `spare` more descriptors can be opened
  };

  Kind kind = none;
  unsigned start = 0;
  unsigned spare = 0;

  std::string describe() const;
};

/// An allocation is a call of malloc, calloc, aligned_alloc or mmap by the adapter, in any thread.
void plan_shortage(const Shortage& shortage);
/// The program is about to take a step.
void count_step();
bool shortage_has_begun();
/// Also forestalls one that has not begun.
void end_shortage();

/// Since the shortage was planned.
unsigned allocations_made();
unsigned steps_taken();

}  // namespace suite
