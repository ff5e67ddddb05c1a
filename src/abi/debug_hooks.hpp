// Where the calls meet the debug room, which defines all of these. Most do nothing in an ordinary
// run.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/formats/calls.hpp"
#include "base/pinned.hpp"
#include "base/result.hpp"
#include "base/timers.hpp"
#include "pin/span.hpp"

struct ibv_qp_attr;
struct ibv_qp_cap;
struct ibv_recv_wr;

namespace weft::verbs {
class CompletionQueue;
class Context;
class Object;
class QueuePair;
class Region;
struct Completion;
}  // namespace weft::verbs

namespace weft::abi {
struct HandleBase;
struct Session;
}  // namespace weft::abi

namespace weft::debug {

using abi::HandleBase;
using abi::Session;

class Attachment;
class Debugger;

/// Null in an ordinary run. Once set, under the lock, it stays for the life of the process.
extern constinit std::atomic<Debugger*> debugger;
inline bool watching() { return debugger.load(std::memory_order_relaxed) != nullptr; }

/// Names the call that this thread is in.
class CallScope : Pinned {
 public:
  explicit CallScope(Call call);
  ~CallScope();

  /// Null on the progress thread.
  static const Call* current();
  /// Fails if a fault says that the call does. Takes the lock.
  Status admit() const;
  /// Null unless this thread is in a call that has yet to name its device, as it now does.
  static const Call* take_unplaced();
  /// Tells the trace how the call has ended.
  void conclude(int error) const { notes_.error = error; }
  template <class Outcome>
  Outcome concluded(Outcome outcome) const {
    if (!outcome) conclude(outcome.error().value);
    return outcome;
  }

  /// What the trace will show of a call.
  struct Notes {
    Instant start;
    std::string arguments;
    std::string results;
    int error = 0;
  };
  /// Null unless this thread is in a call that is traced.
  static Notes* notes();

 private:
  mutable Notes notes_;
  Call call_;
  const CallScope* outer_;
  mutable bool is_placed_ = false;
};

// The rest need the lock.

Status on_session_opened(Session& session);
void on_session_closing();
/// For a forked child, which counts and checks for itself.
void start_afresh();
void on_exit();
/// Whether only this process's status can tell its run of its findings.
bool must_fail_its_run();

bool checking();
bool is_worst_case();
/// These add to the trace of the current call, if CallScope::notes() says that there is one.
void note_argument(const std::string& argument);
void note_result(const std::string& result);
bool device_removed(std::string_view name);
/// Call it only while watching(), for each handle that the program passes. The first tells which
/// device the call is for, if any, and fails it if a fault of that device says so.
Status admit_on(std::string_view device);
/// The same, and names the handle in the trace.
Status admit_on(const HandleBase& handle);
void on_created(const void* face, HandleBase& handle);
void on_destroyed(const void* face, std::unique_ptr<HandleBase> handle);
void on_deregistering(const verbs::Region& region);
void on_closing(const verbs::Context& context);
// These three say whether they made a finding, which then stands in for the usual explanation.
bool on_bad_handle(const void* face, const char* kind);
bool on_still_in_use(const void* face);
bool on_blocked(const void* face);

/// Enforces the locked-memory limit on a range that would take the place of `replaced`.
Status admit_pinning(const void* start, std::uint64_t length, const verbs::Region* replaced);

void on_created_qp(verbs::QueuePair& qp);
/// Before the attempt, and after its success.
void on_modifying(const ibv_qp_attr& attributes, int mask);
void on_modified(verbs::QueuePair& qp, int mask);
/// The block lies on registered pages. Takes the lock, if it is wanted and can be had.
void on_freeing(pin::Span block, const char* call) noexcept;
/// The caller is about to wait for an event of a completion channel. Needs the lock of the events.
void on_awaiting_event(const verbs::Object& channel);
/// The program has taken an event of rdma_cm, or an asynchronous one.
void on_event_taken();
void on_reset(verbs::QueuePair& qp);

// The data path calls these only while watching().

/// The requests from `first` on are queued, and no transport has seen them.
void on_sends_queued(verbs::QueuePair& qp, std::uint32_t first, int refusal);
/// Rings the doorbell, unless that is to come later.
void ring_doorbell(verbs::QueuePair& qp);
/// How many of the `present` completions a poll may take.
std::uint32_t admit_completions(verbs::CompletionQueue& cq, std::uint32_t present);
void on_receive_queued(verbs::Object& owner, const ibv_recv_wr& request);
void on_polled(verbs::CompletionQueue& cq, verbs::Completion& completion);

}  // namespace weft::debug
