#pragma once

#include <cstddef>
#include <vector>

#include "weft/rds/wire.hpp"

namespace weft::rds {

/// What a message counts for in a queue. Empty ones take memory too.
constexpr std::size_t cost_of(std::size_t payload) { return payload + 128; }

struct Message {
  Header header;
  std::vector<std::byte> payload;
};

}  // namespace weft::rds
