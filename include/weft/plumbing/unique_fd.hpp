// The owner of a file descriptor.
#pragma once

#include <unistd.h>

#include <utility>

#include "weft/plumbing/no_cancel.hpp"

namespace weft {

class UniqueFd {
 public:
  UniqueFd() = default;
  /// A negative number, as from a call that failed, leaves it empty.
  explicit UniqueFd(int number) : number_(number) {}
  UniqueFd(UniqueFd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  UniqueFd& operator=(UniqueFd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~UniqueFd() {
    if (number_ < 0) return;
    const NoCancel guard;
    ::close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }
  /// Forgets the descriptor without closing it.
  void release() { number_ = -1; }

 private:
  int number_ = -1;
};

}  // namespace weft
