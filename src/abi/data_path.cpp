// Posting and polling. On the local link these neither allocate nor make a system call.
#include <sched.h>

#include "abi/verbs_handles.hpp"

namespace weft::abi {
namespace {

using verbs::CompletionQueue;

template <class H>
H* find_handle(const typename H::FaceType* face) {
  return library.session == nullptr ? nullptr : library.session->handles.find_quickly<H>(face);
}

template <class H>
H* quick_handle(const typename H::FaceType* face) {
  H* const handle = find_handle<H>(face);
  if (handle == nullptr) [[unlikely]] {
    refuse_handle(face, H::name);
  }
  return handle;
}

/// Runs `body` on a handle's object under the lock. Both give 0 or an errno.
template <class H, class Body>
int with_object(const typename H::FaceType* face, Body body) noexcept try {
  const std::lock_guard held(library.mutex);
  H* const handle = quick_handle<H>(face);
  if (handle == nullptr) return EINVAL;
  typename H::ObjectType& object = handle->object();
  const int error = body(object);
  object.device().agenda.run_all();
  return error;
} catch (const std::exception&) {
  return ENOMEM;
}

[[gnu::noinline]] Status queue_datagram(verbs::QueuePair& qp, const ibv_send_wr& request) {
  if (request.wr.ud.ah == nullptr)
    return inspect::refuse(EINVAL, "ibv_post_send: a UD request needs wr.ud.ah");
  const AhHandle* const address = quick_handle<AhHandle>(request.wr.ud.ah);
  if (address == nullptr) return fail(EINVAL);
  return qp.post_send(request, &address->object().route());
}

Status queue_send(verbs::QueuePair& qp, const ibv_send_wr& request) {
  if (qp.type() == IBV_QPT_UD) [[unlikely]] {
    return queue_datagram(qp, request);
  }
  return qp.post_send(request, nullptr);
}

/// Offers each request of a list to `post`, and leaves `rest` at the first that is refused.
template <class Request, class Post>
int post_each(Request*& rest, Post post) {
  for (; rest != nullptr; rest = rest->next) {
    if (const Status posted = post(*rest); !posted) [[unlikely]] {
      return posted.error().value;
    }
  }
  return 0;
}

template <class Request>
int report(int error, Request* refused, Request** bad) {
  if (error != 0) [[unlikely]] {
    if (bad != nullptr) *bad = refused;
    errno = error;
  }
  return error;
}

/// The way of a call under --check or a fault. Out of line, so that others pay for one branch.
template <class Body>
[[gnu::cold, gnu::noinline]] int watched(Call call, int sign_of_errors, Body body) noexcept {
  const debug::CallScope scope(call);
  const int error = errno_or_zero(scope.admit());
  return error != 0 ? sign_of_errors * error : body(std::true_type{});
}

/// `body` learns at compile time whether it is to call the hooks.
template <class Body>
int run(Call call, Body body, int sign_of_errors = 1) {
  if (debug::watching()) [[unlikely]] {
    return watched(call, sign_of_errors, body);
  }
  return body(std::false_type{});
}

[[gnu::flatten]] int post_send(ibv_qp* face, ibv_send_wr* requests, ibv_send_wr** bad) noexcept {
  const int error = run("ibv_post_send", [face, &requests](auto hooks) {
    return with_object<QpHandle>(face, [&](verbs::QueuePair& qp) {
      const std::uint32_t first = qp.sends().end();
      const int refusal =
          post_each(requests, [&](const ibv_send_wr& request) { return queue_send(qp, request); });
      if (hooks) debug::on_sends_queued(qp, first, refusal);
      qp.ring_doorbell();
      return refusal;
    });
  });
  return report(error, requests, bad);
}

Status queue_receive(verbs::QueuePair& qp, const ibv_recv_wr& request) {
  return qp.post_receive(request);
}
Status queue_receive(verbs::SharedReceiveQueue& srq, const ibv_recv_wr& request) {
  return srq.queue().post(request);
}

template <class H>
[[gnu::flatten, gnu::noinline]] int post_receives(Call call, typename H::FaceType* face,
                                                  ibv_recv_wr* requests, ibv_recv_wr** bad) {
  const int error = run(call, [face, &requests](auto hooks) {
    return with_object<H>(face, [&](typename H::ObjectType& owner) {
      return post_each(requests, [&](const ibv_recv_wr& request) {
        const Status queued = queue_receive(owner, request);
        if (hooks && queued) debug::on_receive_queued(owner, request);
        return queued;
      });
    });
  });
  return report(error, requests, bad);
}

[[gnu::flatten]] int post_recv(ibv_qp* face, ibv_recv_wr* requests, ibv_recv_wr** bad) noexcept {
  // One sound receive needs no call at all, and so saves no registers.
  const auto post_one = [=] {
    const QpHandle* const handle = find_handle<QpHandle>(face);
    return handle != nullptr && handle->object().try_post_receive(*requests);
  };
  if (requests != nullptr && requests->next == nullptr && requests->num_sge == 1 &&
      !debug::watching() && library.mutex.if_favoured(post_one)) [[likely]] {
    return 0;
  }
  return post_receives<QpHandle>("ibv_post_recv", face, requests, bad);
}

int post_srq_recv(ibv_srq* face, ibv_recv_wr* requests, ibv_recv_wr** bad) noexcept {
  return post_receives<SrqHandle>("ibv_post_srq_recv", face, requests, bad);
}

int req_notify_cq(ibv_cq* face, int solicited_only) noexcept {
  return run("ibv_req_notify_cq", [=](auto hooks) {
    return with_object<CqHandle>(face, [&](CompletionQueue& cq) {
      if (hooks) race_detector::pass_on(face);
      cq.arm(solicited_only != 0);
      return 0;
    });
  });
}

// Another poller is taking in packets too, so there is usually no need to wait for it.
bool worth_waiting_for_lock(ibv_cq* face) {
  const CqStorage& storage = *reinterpret_cast<CqStorage*>(face);
  return storage.progress->note_locked_out() || storage.queue->has_news();
}

// That thread may be waiting for this core, and until it runs its receives are not replaced.
bool served_another_thread(verbs::Device& device) {
  return device.poller_with_news != 0 && std::exchange(device.poller_with_news, 0) != this_thread();
}

/// Hands up to `wanted` completions to `deliver`. Gives their number, or a negated errno.
template <bool hooks, class Deliver>
int take_completions(ibv_cq* face, std::uint32_t wanted, Deliver deliver) noexcept try {
  Lock held(library.mutex, std::try_to_lock);
  if (!held) [[unlikely]] {
    if (!hooks && !worth_waiting_for_lock(face)) return 0;
    held.lock();
  }
  for (bool yielded = false;; yielded = true) {
    const CqHandle* const handle = quick_handle<CqHandle>(face);
    if (handle == nullptr) return -EINVAL;
    CompletionQueue& cq = handle->object();
    adapter::Progress& progress = *handle->storage.progress;

    // Taking in more than was asked for would use up receives that the program has yet to replace.
    const bool idle = cq.size() < wanted && progress.poll(wanted - cq.size());
    const std::uint32_t count = std::min(cq.size(), wanted);
    for (std::uint32_t index = 0; index < count; ++index) {
      if constexpr (hooks) {
        verbs::Completion completion = cq.pop();
        debug::on_polled(cq, completion);
        deliver(index, completion);
      } else {
        deliver(index, cq.pop());
      }
    }
    if (count != 0) {
      if (hooks) cq.device().agenda.run_all();
      cq.note_poller();
      progress.note_busy();
      return static_cast<int>(count);
    }
    if (cq.overrun()) return -EIO;
    if (yielded || !(idle || served_another_thread(cq.device()))) return 0;
    // A yield can take milliseconds, and "nothing" must be fresh: programs that find no
    // completion go on to act on a disconnect.
    held.unlock();
    sched_yield();
    held.lock();
  }
} catch (const std::exception&) {
  return -ENOMEM;
}

template <class Deliver>
int poll(Call call, ibv_cq* face, std::uint32_t wanted, Deliver deliver) {
  return run(
      call, [=](auto hooks) { return take_completions<hooks>(face, wanted, deliver); }, -1);
}

[[gnu::flatten]] int poll_cq(ibv_cq* face, int wanted, ibv_wc* into) noexcept {
  return poll("ibv_poll_cq", face, std::max(wanted, 0),
              [into](std::uint32_t index, const verbs::Completion& completion) {
                into[index] = completion.wc;
              });
}

CqStorage& storage_of(ibv_cq_ex* cq) { return *reinterpret_cast<CqStorage*>(cq); }

[[gnu::flatten]] int poll_one(Call call, ibv_cq_ex* cq) noexcept {
  const int count = poll(call, ibv_cq_ex_to_cq(cq), 1,
                         [cq](std::uint32_t /*index*/, const verbs::Completion& completion) {
                           storage_of(cq).current = completion;
                           cq->wr_id = completion.wc.wr_id;
                           cq->status = completion.wc.status;
                         });
  return count == 1 ? 0 : count == 0 ? ENOENT : -count;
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

std::uint64_t read_wallclock(ibv_cq_ex* cq) {
  const std::uint64_t age = CompletionQueue::clock_now() - storage_of(cq).current.timestamp;
  return Duration{std::chrono::system_clock::now().time_since_epoch()}.count() - age;
}

}  // namespace

[[gnu::flatten]] int post_together(Call call, ibv_qp* qp, ibv_send_wr* requests) noexcept {
  return run(call, [qp, &requests](auto hooks) {
    return with_object<QpHandle>(qp, [&](verbs::QueuePair& object) {
      const std::uint32_t before = object.sends().end();
      const int error = post_each(
          requests, [&](const ibv_send_wr& request) { return queue_send(object, request); });
      if (error != 0) object.sends().retract(object.sends().end() - before);
      if (hooks) debug::on_sends_queued(object, before, error);
      if (error == 0) object.ring_doorbell();
      return error;
    });
  });
}

void install_data_path(verbs_context& context) {
  ibv_context_ops& operations = context.context.ops;
  operations.post_send = post_send;
  operations.post_recv = post_recv;
  operations.post_srq_recv = post_srq_recv;
  operations.poll_cq = poll_cq;
  operations.req_notify_cq = req_notify_cq;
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
