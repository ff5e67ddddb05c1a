// A value or the reason why there is none. The C++ API and the library each give it an error type.
#pragma once

#include <optional>
#include <utility>

namespace weft::plumbing {

template <class E>
struct Failure {
  E error;
};

template <class E>
[[gnu::cold]] constexpr Failure<E> fail(E error) {
  return {std::move(error)};
}

template <class T, class E>
class Result;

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

/// Test it before using `*` or `->`.
template <class T, class E>
class [[nodiscard]] Result {
 public:
  constexpr Result(T value) : value_(std::move(value)) {}
  constexpr Result(Failure<E> failure) : error_(std::move(failure.error)) {}

  constexpr explicit operator bool() const { return value_.has_value(); }
  constexpr T& operator*() & { return *value_; }
  constexpr const T& operator*() const& { return *value_; }
  constexpr T&& operator*() && { return std::move(*value_); }
  constexpr T* operator->() { return &*value_; }
  constexpr const T* operator->() const { return &*value_; }
  constexpr const E& error() const { return error_; }
  /// The outcome without the value.
  constexpr Result<void, E> status() const {
    if (value_) return {};
    return plumbing::fail(error_);
  }

 private:
  std::optional<T> value_;
  E error_{};
};

}  // namespace weft::plumbing

/// Returns the error of `expression` from the calling function, if it has one.
#define WEFT_CHECK(...)                                            \
  do {                                                             \
    if (const auto& weft_outcome = (__VA_ARGS__); !weft_outcome) { \
      return ::weft::fail(weft_outcome.error());                   \
    }                                                              \
  } while (false)

/// Declares `name` as the value of an expression, or returns its error.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator.
#define WEFT_TRY(name, ...)                                         \
  auto name##_outcome = (__VA_ARGS__);                              \
  if (!name##_outcome) return ::weft::fail(name##_outcome.error()); \
  auto& name = *name##_outcome
// NOLINTEND(bugprone-macro-parentheses)
