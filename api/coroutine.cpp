// A task sleeps until its blocking call would return at once, and then makes that call.
#include "weft/coroutine.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <map>

#include "connection_state.hpp"

namespace weft::inline v1 {
namespace detail {

/// The part of a scheduler that its waiters share, since a task may outlive it.
struct Agenda {
  CompletionQueue queue;
  /// Every suspended waiter, by deadline.
  std::multimap<Clock::time_point, Waiter*> sleeping;
  /// Those whose condition may have changed.
  std::deque<Waiter*> woken;
};

class Waiter final : public Watcher {
 public:
  enum class Goal : std::uint8_t { request, message, connection, descriptor, time };

  Waiter(std::shared_ptr<Agenda> agenda, Goal goal, Deadline deadline, QueuePairState* subject)
      : agenda_(std::move(agenda)), goal_(goal), deadline_(deadline), subject_(subject) {
    if (subject_ == nullptr) return;
    subject_->observers.push_back(this);
    if (&subject_->queue != &queue()) {
      refusal = {"Scheduler", EINVAL, "the queue pair uses another completion queue"};
    }
  }

  ~Waiter() override {
    stop_sleeping();
    if (subject_ == nullptr) return;
    std::erase(subject_->observers, this);
    if (goal_ == Goal::request && !resumed_) abandon_request();
  }

  bool is_satisfied() {
    if (refusal.code != 0 || !queue().health || deadline_.has_passed()) return true;
    switch (goal_) {
      case Goal::request: {
        const Slot* const slot = subject_->find_awaitable(ticket);
        return slot == nullptr || slot->stage == Slot::Stage::done;
      }
      case Goal::message:
        return subject_->has_news();
      case Goal::connection:
        return static_cast<ConnectionState*>(subject_)->state != Connection::State::connecting;
      case Goal::descriptor:
        return wait_readable(descriptor, Clock::time_point());
      case Goal::time:
        break;
    }
    return false;
  }

  void sleep(std::coroutine_handle<> task) {
    task_ = task;
    place_ = agenda_->sleeping.emplace(deadline_.when(), this);
    if (goal_ != Goal::descriptor) return;
    const Status watched = queue().watch(descriptor, *this);
    if (watched) return;
    refusal = watched.error();
    on_ready();
  }

  /// May destroy this waiter.
  void resume_if_satisfied() {
    is_woken_ = false;
    if (!is_satisfied()) return;
    stop_sleeping();
    task_.resume();
  }

  Completion outcome() {
    constexpr Deadline now{Clock::time_point()};
    resumed_ = true;
    if (refusal.code != 0) return Internals::failed(refusal);
    if (goal_ == Goal::request) return subject_->wait(ticket, now);
    if (goal_ == Goal::message) return subject_->next_message(now);
    if (!queue().health) return Internals::failed(queue().health.error());
    if (goal_ != Goal::descriptor || wait_readable(descriptor, now)) return {};
    return Internals::failed({"Scheduler::readable", ETIMEDOUT, "the deadline passed"});
  }

  void on_ready() override {
    if (place_ && !std::exchange(is_woken_, true)) agenda_->woken.push_back(this);
  }

  void on_gone() override {
    subject_ = nullptr;
    refusal = {"Scheduler", ECANCELED, "the queue pair was destroyed"};
    on_ready();
  }

  Ticket ticket;
  int descriptor = -1;
  Error refusal;

 private:
  CompletionState& queue() const { return Internals::state(agenda_->queue); }

  void stop_sleeping() {
    if (!place_) return;
    agenda_->sleeping.erase(*place_);
    place_.reset();
    if (std::exchange(is_woken_, false)) std::erase(agenda_->woken, this);
    if (goal_ == Goal::descriptor && refusal.code == 0) queue().unwatch(descriptor);
  }

  /// One request cannot be cancelled, so it runs to its end unheard.
  void abandon_request() {
    Slot* const slot = subject_->find_awaitable(ticket);
    if (slot == nullptr) return;
    if (slot->stage == Slot::Stage::done) return subject_->queue.discard(*slot);
    slot->silent = true;
  }

  std::shared_ptr<Agenda> agenda_;
  Goal goal_;
  Deadline deadline_;
  QueuePairState* subject_;
  std::coroutine_handle<> task_;
  std::optional<decltype(Agenda::sleeping)::iterator> place_;
  bool is_woken_ = false;
  bool resumed_ = false;
};

class SchedulerState {
 public:
  explicit SchedulerState(const CompletionQueue& queue)
      : agenda(std::make_shared<Agenda>(Agenda{Internals::share(queue)})) {}

  std::shared_ptr<Waiter> waiter(Waiter::Goal goal, Deadline deadline,
                                 const QueuePair* subject = nullptr) const {
    return std::make_shared<Waiter>(agenda, goal, deadline,
                                    subject == nullptr ? nullptr : &Internals::state(*subject));
  }

  void spawn(Task<> task) {
    const auto place = spawned_.insert(spawned_.end(), std::nullopt);
    place->emplace(supervise(std::move(task), place)).frame().resume();
  }

  /// Until `task` ends or, without one, all that were spawned.
  void drive(std::coroutine_handle<> task) {
    if (task) task.resume();
    for (reap(); task ? !task.done() : !spawned_.empty(); reap()) {
      wake();
      // Those that are woken meanwhile wait for the next round, so that deadlines are not missed.
      for (std::size_t left = agenda->woken.size(); left != 0 && !agenda->woken.empty(); --left) {
        Waiter* const next = agenda->woken.front();
        agenda->woken.pop_front();
        next->resume_if_satisfied();
      }
    }
  }

  const std::shared_ptr<Agenda> agenda;

 private:
  using Tasks = std::list<std::optional<Task<>>>;

  Task<> supervise(Task<> task, Tasks::iterator place) {
    try {
      co_await task;
    } catch (...) {
      failure_ = std::current_exception();
    }
    ended_.splice(ended_.end(), spawned_, place);
  }

  void reap() {
    ended_.clear();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void wake() const {
    CompletionState& queue = Internals::state(agenda->queue);
    const auto& sleeping = agenda->sleeping;
    queue.wait_until([&] { return !agenda->woken.empty(); },
                     sleeping.empty() ? Deadline() : Deadline(sleeping.begin()->first));
    const auto end = queue.health ? sleeping.upper_bound(Clock::now()) : sleeping.end();
    std::for_each(sleeping.begin(), end, [](const auto& each) { each.second->on_ready(); });
  }

  Tasks spawned_;
  Tasks ended_;
  std::exception_ptr failure_;
};

namespace {

Task<Result<Connection>> establish(SchedulerState& scheduler, Result<Connection> prepared) {
  if (!prepared) co_return std::move(prepared);
  WEFT_CO_CHECK(prepared->start());
  WEFT_CO_CHECK(co_await Awaitable(scheduler.waiter(Waiter::Goal::connection, {}, &*prepared)));
  WEFT_CO_CHECK(prepared->wait_until_established());
  co_return std::move(prepared);
}

}  // namespace
}  // namespace detail

using Goal = detail::Waiter::Goal;

bool Awaitable::await_ready() const { return state().is_satisfied(); }
void Awaitable::await_suspend(std::coroutine_handle<> task) const { state().sleep(task); }
Completion Awaitable::await_resume() const { return state().outcome(); }

Scheduler::Scheduler(const CompletionQueue& queue)
    : Handle(std::make_shared<detail::SchedulerState>(queue)) {}

void Scheduler::spawn(Task<> task) { state().spawn(std::move(task)); }
void Scheduler::drive(std::coroutine_handle<> task) { state().drive(task); }

Awaitable Scheduler::wait(QueuePair& queue_pair, const Result<Ticket>& request, Deadline deadline) {
  auto waiter = state().waiter(Goal::request, deadline, &queue_pair);
  if (request) {
    waiter->ticket = *request;
  } else {
    waiter->refusal = request.error();
  }
  return Awaitable(std::move(waiter));
}

Awaitable Scheduler::next_message(QueuePair& queue_pair, Deadline deadline) {
  auto waiter = state().waiter(Goal::message, deadline, &queue_pair);
  const Status prepared = detail::Internals::state(queue_pair).prepare_to_receive();
  if (!prepared) waiter->refusal = prepared.error();
  return Awaitable(std::move(waiter));
}

Awaitable Scheduler::readable(int descriptor, Deadline deadline) {
  auto waiter = state().waiter(Goal::descriptor, deadline);
  waiter->descriptor = descriptor;
  return Awaitable(std::move(waiter));
}

Awaitable Scheduler::sleep(Deadline until) { return Awaitable(state().waiter(Goal::time, until)); }

Task<Result<Connection>> Scheduler::connect(Address server, ConnectionOptions options) {
  options.queues.completions = &state().agenda->queue;
  return detail::establish(state(), Connection::prepare(server, options));
}

Task<Result<Connection>> Scheduler::accept(Listener& listener, ConnectionOptions options) {
  options.queues.completions = &state().agenda->queue;
  for (;;) {
    WEFT_CO_TRY(request, listener.poll());
    if (request)
      co_return co_await detail::establish(state(), std::move(*request).prepare(options));
    WEFT_CO_CHECK(co_await readable(listener.fd()));
  }
}

}  // namespace weft::inline v1
