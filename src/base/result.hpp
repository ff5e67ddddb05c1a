// A value or the reason why there is none.
#pragma once

#include <cerrno>
#include <optional>
#include <utility>

namespace weft {

struct Errno {
  int value = 0;

  /// Descriptors or memory have run out, which says nothing of what was asked for, and may pass.
  constexpr bool is_shortage() const {
    return value == EMFILE || value == ENFILE || value == ENOMEM || value == ENOBUFS;
  }
  friend constexpr bool operator==(Errno, Errno) = default;
};

template <class E>
struct Failure {
  E error;
};

template <class E>
constexpr Failure<E> fail(E error) {
  return {std::move(error)};
}
constexpr Failure<Errno> fail(int posix) { return {Errno{posix}}; }
inline Failure<Errno> fail_with_errno() { return fail(errno); }

template <class T, class E = Errno>
class [[nodiscard]] Result {
 public:
  constexpr Result(T value) : value_(std::move(value)) {}
  constexpr Result(Failure<E> failure) : error_(std::move(failure.error)) {}

  constexpr explicit operator bool() const { return value_.has_value(); }
  constexpr T& operator*() { return *value_; }
  constexpr const T& operator*() const { return *value_; }
  constexpr T* operator->() { return &*value_; }
  constexpr const T* operator->() const { return &*value_; }
  constexpr const E& error() const { return error_; }

 private:
  std::optional<T> value_;
  E error_{};
};

template <class E>
class [[nodiscard]] Result<void, E> {
 public:
  constexpr Result() = default;
  constexpr Result(Failure<E> failure) : error_(std::move(failure.error)), ok_(false) {}

  constexpr explicit operator bool() const { return ok_; }
  constexpr const E& error() const { return error_; }

 private:
  E error_{};
  bool ok_ = true;
};

using Status = Result<void>;

}  // namespace weft

/// Returns the error of `expression` from the calling function, if it has one.
#define WEFT_CHECK(expression)                             \
  do {                                                     \
    if (auto weft_outcome = (expression); !weft_outcome) { \
      return ::weft::fail(weft_outcome.error());           \
    }                                                      \
  } while (false)

/// Declares `name` as the value of `expression`, or returns its error.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator.
#define WEFT_TRY(name, expression)                                  \
  auto name##_outcome = (expression);                               \
  if (!name##_outcome) return ::weft::fail(name##_outcome.error()); \
  auto& name = *name##_outcome
// NOLINTEND(bugprone-macro-parentheses)
