// The state behind a completion queue: the device's queue, the completions taken from it but not
// yet delivered, and one epoll set for everything that can wake a sleeper.
#pragma once

#include <unordered_map>

#include "slots.hpp"

namespace weft::inline v1::detail {

/// Told when what it watches may have changed. It runs none of the user's code.
class Watcher {
 public:
  Watcher() = default;
  Watcher(Watcher&&) = delete;
  virtual ~Watcher() = default;
  virtual void on_ready() {}
  /// The queue pair that it watches is being destroyed.
  virtual void on_gone() {}
};

class CompletionState {
 public:
  CompletionState(const Domain& parent, std::chrono::microseconds spin)
      : domain(Internals::share(parent)), spin_(spin) {}
  Status open(std::uint32_t capacity);
  ibv_cq* native() const { return native_.get(); }

  /// Makes sure that the device's queue cannot overflow with the requests of `queue`.
  Status reserve(const WorkQueue& queue);
  void unreserve(const WorkQueue& queue);
  void enrol(std::uint32_t number, QueuePairState& queue_pair);
  void dismiss(std::uint32_t number);
  /// Calls `on_ready` whenever `descriptor` is readable.
  Status watch(int descriptor, Watcher& watcher);
  void unwatch(int descriptor);

  /// Moves up to `most` entries from the device to their slots. False if there were none.
  bool harvest(std::size_t most = harvest_batch);
  Result<std::size_t> poll(std::span<Completion> out);
  /// Delivers a slot that is done.
  void take(Slot& slot, Completion& out);
  void discard(Slot& slot);

  /// Makes progress without arming or sleeping. True if something is ready.
  bool refill(std::size_t most);
  /// Makes progress until `done()`, which is then true, or the deadline, or a failure.
  template <class Done>
  bool wait_until(Done done, Deadline deadline) {
    if (done()) return true;
    Waiting waiting{deadline};
    bool going = true;
    while (going && !done()) going = step(waiting);
    keep_readable();
    return done();
  }

  using Callback = void (*)(const void* handler, Completion& completion);
  std::size_t each(bool arm, Callback callback, const void* handler);
  int watched_descriptor();
  /// For news that the device will not announce: sends the caller's event loop to `dispatch`.
  void keep_readable();

  const Domain domain;
  SlotList ready;
  /// A connection has work to do that cannot be done in the middle of a harvest.
  bool needs_service = false;
  Status health;

 private:
  static constexpr std::size_t harvest_batch = 16;
  struct Waiting {
    Deadline deadline;
    std::optional<Clock::time_point> spin_end;
  };

  using Entries = std::array<ibv_wc, harvest_batch>;

  int fetch(Entries& entries, std::size_t most);
  void file(std::span<const ibv_wc> entries);
  /// The first `count` of `out` are filled already.
  Result<std::size_t> poll_ready(std::span<Completion> out, std::size_t count = 0);
  bool step(Waiting& waiting);
  bool refill_or_arm();
  void arm();
  void service(int timeout);
  bool is_service_due();
  void service_now_and_then();
  void acknowledge_events();
  QueuePairState* find(std::uint32_t number);

  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> native_;
  UniqueFd bell_;
  UniqueFd epoll_;
  std::chrono::microseconds spin_;

  std::unordered_map<std::uint32_t, QueuePairState*> queue_pairs_;
  std::uint32_t last_number_ = 0;
  QueuePairState* last_found_ = nullptr;
  /// How many queue pairs use each work queue; a shared one needs room only once.
  std::unordered_map<const WorkQueue*, std::size_t> users_;
  std::size_t reserved_ = 0;

  std::uint32_t polls_ = 0;
  long last_tick_ = 0;
  bool armed_ = false;
  /// While `watched_` and not `dispatching_`, either the bell has been rung, or the queue is armed
  /// and was empty after that.
  bool watched_ = false;
  bool dispatching_ = false;
  bool rung_ = false;
};

}  // namespace weft::inline v1::detail
