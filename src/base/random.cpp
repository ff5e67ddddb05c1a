#include "base/random.hpp"

#include <sys/random.h>

#include <chrono>
#include <random>

#include "base/no_cancel.hpp"

namespace weft {

std::uint32_t Random::next() {
  if (left_ == 0) {
    const NoCancel guard;
    if (getrandom(block_.data(), sizeof block_, GRND_NONBLOCK) != sizeof block_) {
      // Early boot, or a filter: numbers that differ are still better than no adapter.
      std::mt19937 generator(std::chrono::steady_clock::now().time_since_epoch().count());
      for (std::uint32_t& word : block_) word = generator();
    }
    left_ = block_.size();
  }
  return block_[--left_];
}

}  // namespace weft
