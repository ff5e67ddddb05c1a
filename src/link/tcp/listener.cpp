#include "link/tcp/listener.hpp"

#include "inspect/explain.hpp"

namespace weft::link::tcp {
namespace {

using namespace std::chrono_literals;

// An honest caller's request comes in one piece, so it hardly ever waits.
constexpr std::size_t most_waiting = 32;
constexpr Duration request_patience = 10s;
constexpr Duration shortage_pause = 100ms;

}  // namespace

Listener::Listener(Reactor& reactor, Descriptor socket, OnRequest on_request)
    : reactor_(reactor),
      socket_(std::move(socket)),
      on_request_(std::move(on_request)),
      shortage_(reactor.timers(),
                [this] {
                  if (const Status resumed = resume(); !resumed) on_shortage(resumed.error());
                }),
      watch_(reactor, [this] { admit_callers(); }) {}

Status Listener::resume() {
  paused_ = false;
  return watch_.start(socket_);
}

void Listener::pause() {
  paused_ = true;
  watch_.stop();
  shortage_.cancel();
}

void Listener::admit_callers() {
  constexpr int batch = 16;
  for (int count = 0; count < batch && !paused_; ++count) {
    Result<Caller> caller = accept_caller(socket_);
    if (caller) {
      admit(std::move(*caller));
      continue;
    }
    if (caller.error().value == EAGAIN) return;
    if (caller.error().is_shortage()) return on_shortage(caller.error());
  }
}

void Listener::admit(Caller caller) {
  if (waiting_.size() > most_waiting) waiting_.pop_front();
  const auto place = waiting_.emplace(waiting_.end());
  place->caller = std::move(caller);
  place->greeting.emplace(
      reactor_, std::move(place->caller.socket), request_patience,
      [this, place](Greeting::Outcome outcome) { on_greeting_end(place, std::move(outcome)); });
  place->greeting->await_request();
}

void Listener::on_shortage(Errno error) {
  if (!waiting_.empty()) return waiting_.pop_front();
  inspect::explain("a connect request must wait: {}. On iWARP each id takes a descriptor",
                   errno_text(error.value));
  watch_.stop();
  shortage_.start(shortage_pause);
}

void Listener::on_greeting_end(Place place, Greeting::Outcome outcome) {
  Caller caller = std::move(place->caller);
  caller.socket = place->greeting->take_socket();
  const bool spoke = place->greeting->has_heard_anything();
  waiting_.erase(place);
  if (outcome) return on_request_(std::move(caller), std::move(*outcome));
  // Health checks connect and leave.
  if (spoke || outcome.error().error == ETIMEDOUT) {
    inspect::explain("a caller from {} was dropped: {}", caller.remote.to_string(),
                     outcome.error().cause);
  }
}

}  // namespace weft::link::tcp
