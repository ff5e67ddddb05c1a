// A descriptor that the program knows nothing of. It outlasts a `closefrom`, and a fork closes it.
#pragma once

#include <memory>

#include "base/descriptor.hpp"

namespace weft::rs {

class HiddenFile {
 public:
  /// Takes the return value of a call that makes a descriptor; a negative one gives errno.
  Status adopt(int number) {
    Descriptor* const adopted = weft_descriptor_calls.adopt(number);
    if (adopted == nullptr) return fail_with_errno();
    descriptor_.reset(adopted);
    return {};
  }

  /// It is -1 if there is none, or the program has taken the number.
  int number() const { return descriptor_ ? weft_descriptor_calls.number(*descriptor_) : -1; }

 private:
  struct Close {
    void operator()(Descriptor* descriptor) const { weft_descriptor_calls.close(descriptor); }
  };

  std::unique_ptr<Descriptor, Close> descriptor_;
};

}  // namespace weft::rs
