#include "rsocket/socket.hpp"

namespace weft::rs {
namespace {

constexpr unsigned always_reported = POLLERR | POLLHUP | POLLNVAL;

}  // namespace

Status Socket::check_open() {
  if (!closed_) return {};
  // After take_leave(), this may be a destructor's attempt to wake a thread that it will join.
  settle();
  return fail(EBADF);
}

Result<Address> Socket::peer_address() {
  const Lock held(mutex_);
  if (!peer_) return fail(ENOTCONN);
  return *peer_;
}

Status Socket::set_option(int level, int name, std::span<const std::byte> value) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  return apply_option(level, name, value);
}

Result<std::size_t> Socket::get_option(int level, int name, std::span<std::byte> into) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (level == SOL_SOCKET && name == SO_ERROR) return store_option(into, std::exchange(error_, 0));
  if (level == SOL_SOCKET && name == SO_DOMAIN) return store_option(into, family_);
  return report_option(level, name, into);
}

short Socket::poll(short events, Sleeper* sleeper) {
  const Lock held(mutex_);
  mutex_.give_way();
  const Events wanted = static_cast<unsigned short>(events) | always_reported;
  if (refresh(wanted)) return static_cast<short>(this->events() & wanted);
  if (sleeper != nullptr) subscribe(*sleeper, wanted);
  return 0;
}

void Socket::subscribe(Sleeper& sleeper, Events wanted) {
  subscriptions_.push_back({&sleeper, wanted});
  settle();
}

void Socket::unsubscribe(Sleeper& sleeper) {
  const Lock held(mutex_);
  std::erase_if(subscriptions_, [&](const Subscription& one) { return one.sleeper == &sleeper; });
}

void Socket::observe(std::weak_ptr<Observer> observer, short events) {
  const Lock held(mutex_);
  observations_.push_back(
      {std::move(observer), static_cast<unsigned short>(events) | always_reported});
  refresh(0);
}

void Socket::tell_observers(Events now) {
  std::erase_if(observations_, [](const Observation& one) { return one.observer.expired(); });
  for (Observation& one : observations_) {
    const Events fresh = now & ~std::exchange(one.seen, now);
    const Events grown = std::exchange(one.input_seen, input()) < input() ? readable : 0;
    if (((fresh | grown) & one.wanted) == 0) continue;
    if (const std::shared_ptr<Observer> observer = one.observer.lock()) observer->on_edge();
  }
}

void Socket::on_completion_event() {
  const Lock held(mutex_);
  if (Completions* const queue = completions()) queue->on_event();
  progress();
  settle();
}

void Socket::settle() {
  while (is_watched()) {
    const Events now = events();
    std::erase_if(subscriptions_, [&](const Subscription& one) {
      if ((one.events & now) != 0) one.sleeper->wake();
      return (one.events & now) != 0;
    });
    tell_observers(now);
    if (!is_watched()) return;
    Completions* const queue = completions();
    if (queue == nullptr || !queue->arm()) return;
    // What completed before the arming brings no event.
    progress();
  }
}

Patience Socket::patience(int flags, const timeval& timeout) const {
  return {.blocking = blocking_ && (flags & MSG_DONTWAIT) == 0,
          .deadline = timerisset(&timeout) ? deadline_after(timeout) : std::nullopt};
}

bool Socket::refresh(Events wanted) {
  progress();
  settle();
  return (events() & wanted) != 0;
}

Status Socket::wait_for(Lock& held, Events events, const Patience& patience) {
  WEFT_CHECK(await(held, events | always_reported, patience));
  return check_open();
}

Status Socket::await(Lock& held, Events events, const Patience& patience) {
  if (refresh(events)) return {};
  if (!patience.blocking) return fail(EAGAIN);
  const Instant until = Clock::now() + polling_time;
  while (completions() != nullptr && Clock::now() < until) {
    mutex_.give_way();
    if (refresh(events)) return {};
  }
  while ((this->events() & events) == 0) WEFT_CHECK(sleep(held, events, patience.deadline));
  return {};
}

Status Socket::sleep(Lock& held, Events wanted, const Deadline& deadline) {
  // Its destructor also runs when the thread is cancelled.
  struct Absence {
    Socket& socket;
    Lock& held;
    CallSleeper sleeper;

    ~Absence() {
      if (held) held.unlock();
      socket.unsubscribe(sleeper);
      held.lock();
    }
  } absence{*this, held};
  subscribe(absence.sleeper, wanted);
  held.unlock();
  return absence.sleeper.sleep(deadline);
}

}  // namespace weft::rs
