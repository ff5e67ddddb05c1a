#include "abi/cm/calls.hpp"

#include "abi/library.hpp"

namespace weft::abi::rdma {
namespace {

/// Runs `body` as the call at that place in the call table, unless a fault fails it. Some calls
/// block in a cancellation point, so this is not noexcept.
/// The arguments stay plain values, since a value from newer headers may not fit our enum.
template <std::size_t place, auto body>
auto enter(auto... arguments) -> decltype(body(arguments...)) {
  if constexpr (place == call_table.size()) {
    return body(arguments...);
  } else {
    const debug::CallScope scope{Call(call_table[place])};
    [[maybe_unused]] const int error = errno_or_zero(scope.admit());
    if constexpr (std::is_pointer_v<decltype(body(arguments...))>) {
      if (error != 0) return nullptr;
    } else if constexpr (call_table[place].can_fail) {
      if (error != 0) return -1;
    }
    if constexpr (std::is_void_v<decltype(body(arguments...))>) {
      body(arguments...);
    } else {
      const auto outcome = body(arguments...);
      if constexpr (std::is_pointer_v<decltype(outcome)>) {
        if (outcome == nullptr) scope.conclude(errno);
      } else if (outcome != 0) {
        scope.conclude(errno);
      }
      return outcome;
    }
  }
}

}  // namespace
}  // namespace weft::abi::rdma

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_ENTRY(type, name, parameters, arguments)                                    \
  [] parameters -> type {                                                                \
    return weft::abi::rdma::enter<weft::find_call("rdma_" #name), weft::abi::rdma::name> \
        arguments;                                                                       \
  },
// NOLINTEND(bugprone-macro-parentheses)
constinit const weft::abi::rdma::Calls weft_rdmacm_calls{WEFT_RDMACM_CALLS(WEFT_ENTRY)};
