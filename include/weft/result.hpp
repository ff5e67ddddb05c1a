// A value or the reason why there is none. No function of the API throws, except std::bad_alloc.
#pragma once

#include <cerrno>
#include <string>

#include "weft/plumbing/result.hpp"

namespace weft::inline v1 {

/// The texts are not copied, so that failing allocates nothing. The API's own are literals.
struct Error {
  /// The function or operation that failed.
  const char* call = "";
  /// An errno value. EAGAIN always means back-pressure: nothing is wrong, try again later.
  int code = 0;
  /// The attribute at fault, or the cause. May be empty.
  const char* detail = "";

  /// All three on one line.
  std::string message() const;
};

using plumbing::fail;
using plumbing::Failure;

[[gnu::cold]] constexpr Failure<Error> fail(const char* call, int code, const char* detail = "") {
  return {Error{call, code, detail}};
}

template <class T, class E = Error>
using Result = plumbing::Result<T, E>;
using Status = Result<void>;

}  // namespace weft::inline v1
