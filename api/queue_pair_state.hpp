// The state behind every kind of queue pair. It outlives the device's queue pair, of which a
// connection has a new one for each attempt.
#pragma once

#include <thread>
#include <unordered_map>

#include "completion_state.hpp"
#include "weft/queue_pair.hpp"

namespace weft::inline v1::detail {

inline constexpr const char* not_ready = "the queue pair is not ready to send";
/// The routing header that precedes a datagram in its receive.
inline constexpr std::uint32_t datagram_header = sizeof(ibv_grh);

struct SharedQueueState {
  SharedQueueState(const Domain& parent, SharedQueueOptions options)
      : domain(Internals::share(parent)), slots(options.depth, options.parts, true) {}

  Domain domain;
  WorkQueue slots;
  Owned<ibv_srq, ibv_destroy_srq> native;
};

struct AddressState {
  Domain domain;
  Owned<ibv_ah, ibv_destroy_ah> native;
  std::uint32_t queue_pair = 0;
  std::uint32_t queue_key = 0;
  std::uint32_t largest_message = 0;
  /// The queue pair that keeps the handle while its sends are in flight, or null if that is gone.
  const QueuePairState* owner = nullptr;
  /// Sends complete in order, so the handle is idle when this one is over.
  mutable Ticket last_send;
};

/// What a queue pair is made from, checked against the device's limits.
struct QueuePlan {
  static Result<QueuePlan> make(const Domain& domain, const QueueOptions& options);

  Domain domain;
  CompletionQueue completions;
  QueueOptions options;
  /// At most this many requests in a row are unsignalled. The send queue is that much deeper than
  /// was asked, since they keep their places until a later one completes.
  std::uint32_t silent_run;
};

class QueuePairState : public Watcher {
 public:
  QueuePairState(QueuePlan plan, ibv_qp_type type);
  /// A derived class must have called `detach`.
  ~QueuePairState() override;

  // The life of the device's queue pair: queue_pair.cpp.
  Status reserve();
  /// Creates it and, if `can_receive`, posts the receives that wait.
  Status attach();
  /// Stops it, drains it and destroys it. Requests that it did not complete stay posted.
  Status detach();
  void flush_requests();

  // Completions: queue_pair_completion.cpp.
  void complete(const ibv_wc& entry);
  /// The short way for a successful SEND or receive with nothing special about it. If this is
  /// false, nothing has changed.
  bool complete_into(const ibv_wc& entry, Completion& out);
  /// Queues a completion that is not the device's.
  void announce(Slot& slot);
  Ticket complete_at_once(Operation operation, std::uint64_t tag);
  Completion wait(Ticket ticket, Deadline deadline);
  Completion next_message(Deadline deadline);
  /// The slot of a request whose completion will be delivered, or null.
  Slot* find_awaitable(Ticket ticket);
  /// Whether `next_message` would return at once.
  bool has_news();
  /// Polls until `done()`, for what the device does by itself and soon.
  template <class Done>
  void settle(Done done) {
    using namespace std::chrono_literals;
    const Deadline patience = 1s;
    while (!done() && !patience.has_passed()) {
      if (!queue.harvest()) std::this_thread::sleep_for(20us);
    }
  }

  // Posting: sending.cpp and receiving.cpp.
  Result<Ticket> post(const Work& work);
  Result<Ticket> stage(const Work& work);
  Posted post_staged();
  Buffer unstage();
  /// Posts a signalled request that has no memory.
  Result<Slot*> post_local(ibv_send_wr& request, Operation operation, std::uint64_t tag);
  Status make_room(const char* call, std::size_t requests = 1);
  Result<Slot*> receive(const Sink& into, std::uint64_t tag);
  Status post_waiting_receives();

  // Exposures: remote.cpp.
  Result<Exposure> bind(Window&& window, const Slice& memory, Access access);
  void track(Grant& grant);
  void forget(Grant& grant);
  void end_grants();

  /// Before `next_message` waits.
  virtual Status prepare_to_receive() { return {}; }

  const Domain domain;
  const CompletionQueue completions;
  CompletionState& queue;
  const std::shared_ptr<SharedQueueState> shared_receives;
  WorkQueue sends;
  WorkQueue own_receives;
  WorkQueue& receives;
  SlotList staged;
  std::vector<Window> spare_windows;
  /// Told of each completion, in the middle of a harvest.
  std::vector<Watcher*> observers;

  ibv_qp* native = nullptr;
  void* context;
  std::uint32_t inline_limit = 0;
  bool can_send = false;
  /// Otherwise a connection's receives wait in their slots, and those of others are refused.
  bool can_receive = false;
  bool keeps_receives = false;
  /// A connection's queue pair exists, but the connection is not known to be established.
  bool starting = false;
  /// Why no more messages will come, if its code is not 0.
  Error ended;

 protected:
  virtual ibv_qp* create_native(ibv_qp_init_attr& attributes) = 0;
  virtual Status destroy_native() = 0;
  /// These two run inside a harvest, so they must not start another.
  virtual void on_early_completion(bool /*succeeded*/) {}
  virtual void on_failure(const Error& error);

  /// Requests for which the device owes a completion.
  std::size_t awaited_sends_ = 0;
  std::size_t awaited_receives_ = 0;
  /// A request of the send queue that was not silent has failed or been flushed.
  bool send_failed_ = false;
  /// The id of the empty WRITE by which `close` learns that the requests before it have gone.
  std::optional<std::uint64_t> closing_marker_;

 private:
  struct Draft;
  Result<Ticket> post_small(Buffer& message, std::uint64_t tag);
  Result<Ticket> post_any(const Work& work);
  /// Polls for room in the send queue.
  bool reclaim(std::size_t requests);
  Status draft(const Work& work, std::size_t place, Draft& out);
  Status draft_source(const Work& work, Draft& out);
  Status draft_sink(const Work& work, Draft& out);
  Slot& commit(const Work& work, Draft& draft, bool keep_memory);
  void mark_sent(Slot& slot, bool signalled);

  void complete_send(Slot& slot, const ibv_wc& entry);
  void complete_receive(Slot& slot, const ibv_wc& entry);
  void fail_request(Slot& slot, ibv_wc_status status);
  void finish(Slot& slot, bool wanted);
  void note_invalidated(RemoteKey key);
  void make_ready(Slot& slot);
  Slot* first_arrival();
  Completion deliver(Slot* slot, const char* call);

  const ibv_qp_type type_;
  const Capabilities device_;
  ibv_pd* const native_domain_;
  const std::uint32_t silent_run_;
  const std::uint32_t wished_inline_;
  std::uint32_t unsignalled_ = 0;
  bool wants_room_ = false;
  std::vector<const WorkQueue*> reservations_;
  std::unordered_map<std::uint32_t, Grant*> grants_;
  /// For each place in a batch: its request, its list, and its copied bytes.
  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> lists_;
  std::vector<std::byte> copies_;
};

}  // namespace weft::inline v1::detail
