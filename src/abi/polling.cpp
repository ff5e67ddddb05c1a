// Polling and arming. On the local link they neither allocate nor make a system call.
#include <sched.h>

#include "abi/data_path.hpp"

namespace weft::abi {
namespace {

using engine::Engine;
using verbs::Completion;
using verbs::CompletionQueue;

CqStorage& storage_of(ibv_cq_ex* cq) { return *reinterpret_cast<CqStorage*>(cq); }
Engine& leader_of(CompletionQueue& cq) { return Engine::of(cq.member().engine().leader()); }

// The two places where completions go.
void deliver(ibv_wc* array, std::uint32_t index, const Completion& completion) {
  array[index] = completion.wc;
}
void deliver(ibv_cq_ex* cq, std::uint32_t /*index*/, const Completion& completion) {
  storage_of(cq).current = completion;
  cq->wr_id = completion.wc.wr_id;
  cq->status = completion.wc.status;
}

/// Besides a count or a negated errno, a look can say that it is time to yield the core.
constexpr int long_idle = INT_MIN;

/// Needs the engine's lock.
template <bool watched, class Destination>
int look(CompletionQueue& cq, std::uint32_t wanted, Destination* into) {
  // Taking in more than was asked for would use up receives that the program has yet to replace.
  const bool idle = cq.size() < wanted && leader_of(cq).poll(wanted - cq.size());
  std::uint32_t count = std::min(cq.size(), wanted);
  if constexpr (watched) count = debug::admit_completions(cq, count);
  for (std::uint32_t index = 0; index < count; ++index) {
    if constexpr (watched) {
      Completion completion = cq.pop();
      debug::on_polled(cq, completion);
      deliver(into, index, completion);
    } else {
      deliver(into, index, cq.pop());
    }
  }
  if (count != 0) {
    Engine::note_busy();
    return static_cast<int>(count);
  }
  if (cq.overrun()) return -EIO;
  return idle ? long_idle : 0;
}

template <class Destination>
[[gnu::cold, gnu::noinline]] int look_watched(Call call, ibv_cq* face, std::uint32_t wanted,
                                              Destination* into) {
  const WatchedCall<CqHandle> watched(call, face);
  if (watched.error() != 0) return -watched.error();
  const int outcome = look<true>(watched.object(), wanted, into);
  finish_pending();
  return outcome;
}

template <class Destination>
int look_once(Call call, ibv_cq* face, std::uint32_t wanted, Destination* into) noexcept try {
  CompletionQueue* const cq = unwatched<CqHandle>(face);
  if (cq == nullptr) return look_watched(call, face, wanted, into);
  Mutex* mutex = cq->member().try_lock();
  if (mutex == nullptr) [[unlikely]] {
    if (!leader_of(*cq).should_wait_for_lock() && !cq->has_news()) return 0;
    mutex = &cq->member().lock();
  }
  const std::lock_guard held(*mutex, std::adopt_lock);
  return look<false>(*cq, wanted, into);
} catch (const std::exception&) {
  return -ENOMEM;
}

// A yield can take milliseconds, and "nothing" must be fresh: programs that find no completion go
// on to act on a disconnect.
template <class Destination>
[[gnu::noinline]] int yield_and_look(Call call, ibv_cq* face, std::uint32_t wanted,
                                     Destination* into) {
  sched_yield();
  const int outcome = look_once(call, face, wanted, into);
  return outcome == long_idle ? 0 : outcome;
}

template <class Destination>
int poll(Call call, ibv_cq* face, std::uint32_t wanted, Destination* into) {
  const int outcome = look_once(call, face, wanted, into);
  return outcome == long_idle ? yield_and_look(call, face, wanted, into) : outcome;
}

[[gnu::flatten, gnu::noinline]] int poll_by_queue(ibv_cq* face, int wanted, ibv_wc* into) noexcept {
  return poll("ibv_poll_cq", face, std::max(wanted, 0), into);
}

// The thread that has the lock to itself, and finds the queue empty, does without the queue.
[[gnu::flatten]] int poll_cq(ibv_cq* face, int wanted, ibv_wc* into) noexcept {
  CompletionQueue* const cq = unwatched<CqHandle>(face);
  if (cq == nullptr || wanted <= 0 || cq->size() != 0) return poll_by_queue(face, wanted, into);
  verbs::EngineCore& engine = cq->member().engine();
  Mutex& mutex = engine.mutex();
  std::uint32_t count = 0;
  int without_any = 0;
  const bool done = mutex.if_favoured([&] {
    if (&mutex != &cq->member().engine().mutex() || !cq->may_be_bypassed()) [[unlikely]] {
      return false;
    }
    try {
      const CompletionQueue::Bypass bypass(*cq, into, wanted, count);
      if (leader_of(*cq).poll(wanted)) without_any = long_idle;
    } catch (const std::exception&) {
      without_any = -ENOMEM;
    }
    return true;
  });
  if (!done) [[unlikely]] {
    return poll_by_queue(face, wanted, into);
  }
  if (count != 0) return static_cast<int>(count);
  return without_any == long_idle ? yield_and_look("ibv_poll_cq", face, wanted, into) : without_any;
}

[[gnu::flatten]] int poll_one(Call call, ibv_cq_ex* cq) noexcept {
  const int count = poll(call, ibv_cq_ex_to_cq(cq), 1, cq);
  return count == 1 ? 0 : count == 0 ? ENOENT : -count;
}

int req_notify_cq(ibv_cq* face, int solicited_only) noexcept try {
  if (CompletionQueue* const cq = unwatched<CqHandle>(face)) {
    const std::lock_guard held(cq->member().lock(), std::adopt_lock);
    cq->arm(solicited_only != 0);
    return 0;
  }
  const WatchedCall<CqHandle> watched("ibv_req_notify_cq", face);
  if (watched.error() != 0) return watched.error();
  race_detector::pass_on(face);
  if (debug::CallScope::notes() != nullptr)
    debug::note_argument(text("cq {}, solicited_only={}", face->handle, solicited_only));
  watched.object().arm(solicited_only != 0);
  return 0;
} catch (const std::exception&) {
  return ENOMEM;
}

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) noexcept {
  if (attributes != nullptr && attributes->comp_mask != 0) return EINVAL;
  storage_of(cq).polling.lock();
  const int error = poll_one("ibv_start_poll", cq);
  if (error != 0) storage_of(cq).polling.unlock();
  return error;
}

template <class Result, auto field>
Result read_field(ibv_cq_ex* cq) {
  return storage_of(cq).current.wc.*field;
}

/// How far the wall clock is ahead of the completions' clock, which changes only when it is set.
/// No reading is exact, so this keeps the best lower bound: stamps then never step back.
std::int64_t wallclock_lead() {
  static constinit std::atomic<std::int64_t> lead{INT64_MIN};
  std::int64_t known = lead;
  for (;;) {
    const auto before = static_cast<std::int64_t>(CompletionQueue::clock_now());
    const std::int64_t wall = Duration{std::chrono::system_clock::now().time_since_epoch()}.count();
    const std::int64_t least = wall - static_cast<std::int64_t>(CompletionQueue::clock_now());
    if (known >= least && known <= wall - before) return known;
    if (lead.compare_exchange_strong(known, least)) return least;
  }
}

std::uint64_t read_wallclock(ibv_cq_ex* cq) {
  return storage_of(cq).current.timestamp + wallclock_lead();
}

}  // namespace

void install_polling(verbs_context& context) {
  context.context.ops.poll_cq = poll_cq;
  context.context.ops.req_notify_cq = req_notify_cq;
}

void install_extended_polling(ibv_cq_ex& cq) {
  cq.start_poll = start_poll;
  cq.next_poll = [](ibv_cq_ex* self) { return poll_one("ibv_next_poll", self); };
  cq.end_poll = [](ibv_cq_ex* self) { storage_of(self).polling.unlock(); };
  cq.read_opcode = read_field<ibv_wc_opcode, &ibv_wc::opcode>;
  cq.read_vendor_err = read_field<std::uint32_t, &ibv_wc::vendor_err>;
  cq.read_byte_len = read_field<std::uint32_t, &ibv_wc::byte_len>;
  cq.read_imm_data = [](ibv_cq_ex* self) { return storage_of(self).current.wc.imm_data; };
  cq.read_qp_num = read_field<std::uint32_t, &ibv_wc::qp_num>;
  cq.read_src_qp = read_field<std::uint32_t, &ibv_wc::src_qp>;
  cq.read_wc_flags = read_field<unsigned, &ibv_wc::wc_flags>;
  cq.read_slid = read_field<std::uint32_t, &ibv_wc::slid>;
  cq.read_sl = read_field<std::uint8_t, &ibv_wc::sl>;
  cq.read_dlid_path_bits = read_field<std::uint8_t, &ibv_wc::dlid_path_bits>;
  cq.read_completion_ts = [](ibv_cq_ex* self) { return storage_of(self).current.timestamp; };
  cq.read_completion_wallclock_ns = read_wallclock;
}

}  // namespace weft::abi
