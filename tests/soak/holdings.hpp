// What the adapter holds of the kernel's, as /proc shows it.
#pragma once

#include <string_view>
#include <vector>

#include "harness/buffer.hpp"
#include "harness/check.hpp"

namespace suite {

/// This process's shared mappings of the memfds whose names begin with `name`.
std::vector<Buffer> mapped_memfds(std::string_view name);

/// Waits until this process has no socket or shared memory left that is for one peer, and gives
/// the number of descriptors that it still has.
std::size_t descriptors_at_rest(Where where = {});

/// Likewise, and then until it has no more than `most`.
void expect_descriptors(std::size_t most, Where where = {});

/// Waits until nothing in this network namespace has a socket name of Weft's, or its UDP port.
void expect_no_names(Where where = {});

}  // namespace suite
