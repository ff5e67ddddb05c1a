// A second process that runs lambdas on request, so that a case reads as one script.
#pragma once

#include <sys/types.h>

#include <array>
#include <bit>
#include <cstddef>
#include <type_traits>

#include "harness/check.hpp"

namespace suite {

/// Needs root.
void become_user(uid_t uid);

/// Runs `body` in a child, which then leaves without running destructors.
pid_t fork_child(const std::function<void()>& body);
void expect_success_of(pid_t child);

/// One end of the control socket.
struct Control {
  template <class Value>
  using Bytes = std::array<std::byte, sizeof(std::array<Value, 1>)>;

  int socket = -1;

  void write(const void* bytes, std::size_t size) const;
  /// False if the other end has closed.
  bool read(void* bytes, std::size_t size) const;

  template <class Value>
  void put(const Value& value) const {
    static_assert(std::is_trivially_copyable_v<Value>, "only plain values cross to a peer");
    write(&value, sizeof(Bytes<Value>));
  }

  template <class Value>
  Value take(Where where = {}) const {
    Bytes<Value> bytes{};
    if (!read(bytes.data(), bytes.size())) fail("The peer ended without an answer", where);
    return std::bit_cast<Value>(bytes);
  }
};

/// The answer of a lambda that is still running in the peer.
template <class Result>
struct [[nodiscard]] Pending {
  Control control;

  Result get(Where where = {}) const {
    if constexpr (std::is_void_v<Result>) {
      control.take<bool>(where);
    } else {
      return control.take<Result>(where);
    }
  }
};

/// A forked child. Unless it was killed, it must end with status 0.
class Process {
 public:
  explicit Process(void (*main)(Control));
  Process(const Process&) = delete;
  ~Process();

  /// Each of these returns when it has taken effect.
  void kill();
  void stop();
  void resume() const;

  void wait_until_stopped() const;
  void wait_for_exit();

 protected:
  Control control() const { return control_; }

 private:
  Control control_;
  pid_t pid_ = 0;
};

/// A `State` that a thread of a forked process serves at the other end of a control socket.
///
/// A lambda travels as bytes, so it must capture by value. A pointer in a capture or a result means
/// something only in the process it came from. Between lambdas the server sleeps in `recv`.
template <class State>
class Remote {
 public:
  explicit Remote(Control line) : line_(line) {}

  /// Starts `step(state)` over there. Collect the answer before starting another.
  template <class Step>
  auto start(const Step& step) {
    line_.put(Runner{run_step<Step>});
    line_.put(step);
    return Pending<std::invoke_result_t<Step, State&>>{line_};
  }

  /// Runs `step(state)` over there and returns its result.
  template <class Step>
  auto operator()(const Step& step, Where where = {}) {
    return start(step).get(where);
  }

  static void serve(Control control) {
    State state;
    for (Runner runner = nullptr; control.read(&runner, sizeof runner);) runner(control, state);
  }

 private:
  using Runner = void (*)(Control, State&);

  template <class Step>
  static void run_step(Control control, State& state) {
    const auto step = control.take<Step>();
    if constexpr (std::is_void_v<decltype(step(state))>) {
      step(state);
      control.put(true);
    } else {
      control.put(step(state));
    }
  }

  Control line_;
};

/// A process that holds a `State`. Make it before this process opens the device.
template <class State>
class Peer : public Process, public Remote<State> {
 public:
  Peer() : Process(Remote<State>::serve), Remote<State>(control()) {}
};

}  // namespace suite
