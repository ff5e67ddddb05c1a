// Posting. On the local link it neither allocates nor makes a system call.
//
// A send goes from here to QueuePair::post_send, which queues it, and then through
// QueuePair::ring_doorbell to Transport::transmit and Path::send.
#include "abi/data_path.hpp"

namespace weft::abi {
namespace {

using verbs::QueuePair;
using verbs::SharedReceiveQueue;
using Locked = std::lock_guard<Mutex>;

/// What becomes of the requests before one that is refused.
enum class Earlier : bool { stay, go_too };

[[gnu::noinline]] Status queue_datagram(QueuePair& qp, const ibv_send_wr& request) {
  const ibv_ah* const face = request.wr.ud.ah;
  if (face == nullptr) return inspect::refuse(EINVAL, "ibv_post_send: a UD request needs wr.ud.ah");
  const verbs::AddressHandle* const address =
      debug::watching() ? looked_up<AhHandle>(face) : unwatched<AhHandle>(face);
  if (address != nullptr) return qp.post_send(request, &address->route());
  if (!debug::watching()) refuse_handle(face, AhHandle::name);
  return fail(EINVAL);
}

/// Leaves `rest` at the first request that is refused, and gives its errno.
int queue_sends(QueuePair& qp, ibv_send_wr*& rest, Earlier earlier) {
  const std::uint32_t first = qp.sends().end();
  for (; rest != nullptr; rest = rest->next) {
    const Status queued =
        qp.type() == IBV_QPT_UD ? queue_datagram(qp, *rest) : qp.post_send(*rest, nullptr);
    if (!queued) [[unlikely]] {
      if (earlier == Earlier::go_too) qp.sends().retract(qp.sends().end() - first);
      return queued.error().value;
    }
  }
  return 0;
}

[[gnu::cold, gnu::noinline]] int send_watched(Call call, ibv_qp* face, ibv_send_wr*& rest,
                                              Earlier earlier) {
  const WatchedCall<QpHandle> watched(call, face);
  if (watched.error() != 0) return watched.error();
  QueuePair& qp = watched.object();
  const std::uint32_t first = qp.sends().end();
  const int error = queue_sends(qp, rest, earlier);
  debug::on_sends_queued(qp, first, error);
  debug::ring_doorbell(qp);
  finish_pending();
  return watched.conclude(error);
}

int send(Call call, ibv_qp* face, ibv_send_wr*& rest, Earlier earlier) noexcept try {
  QueuePair* const qp = unwatched<QpHandle>(face);
  if (qp == nullptr) return send_watched(call, face, rest, earlier);
  verbs::EngineCore& engine = qp->engine();
  const Locked held(engine.lock(), std::adopt_lock);
  const int error = queue_sends(*qp, rest, earlier);
  qp->ring_doorbell();
  engine.agenda.run_all();
  return error;
} catch (const std::exception&) {
  return ENOMEM;
}

template <class Request>
int report(int error, Request* refused, Request** bad) {
  if (error != 0) [[unlikely]] {
    if (bad != nullptr) *bad = refused;
    errno = error;
  }
  return error;
}

[[gnu::flatten, gnu::noinline]] int post_sends(ibv_qp* face, ibv_send_wr* requests,
                                               ibv_send_wr** bad) noexcept {
  const int error = send("ibv_post_send", face, requests, Earlier::stay);
  return report(error, requests, bad);
}

[[gnu::flatten, gnu::noinline]] int send_together(Call call, ibv_qp* face,
                                                  ibv_send_wr* requests) noexcept {
  return send(call, face, requests, Earlier::go_too);
}

/// One request, from the thread that has the lock to itself. Null if the call is not of that kind.
std::optional<int> send_one(ibv_qp* face, const ibv_send_wr* request) noexcept {
  QueuePair* const qp = unwatched<QpHandle>(face);
  if (qp == nullptr || request == nullptr || request->next != nullptr) [[unlikely]] {
    return std::nullopt;
  }
  verbs::EngineCore& engine = qp->engine();
  Mutex& mutex = engine.mutex();
  int error = 0;
  const bool done = mutex.if_favoured([&] {
    if (&mutex != &engine.mutex() || !qp->is_in_full_swing()) [[unlikely]] {
      return false;
    }
    error = qp->transport()->post(*qp, *request);
    return true;
  });
  return done ? std::optional(error) : std::nullopt;
}

[[gnu::flatten]] int post_send(ibv_qp* face, ibv_send_wr* requests, ibv_send_wr** bad) noexcept {
  const std::optional<int> error = send_one(face, requests);
  return error ? report(*error, requests, bad) : post_sends(face, requests, bad);
}

Status queue_receive(QueuePair& qp, const ibv_recv_wr& request) { return qp.post_receive(request); }
Status queue_receive(SharedReceiveQueue& srq, const ibv_recv_wr& request) {
  return srq.queue().post(request);
}

template <bool watched, class Owner>
int queue_receives(Owner& owner, ibv_recv_wr*& rest) {
  for (; rest != nullptr; rest = rest->next) {
    if (const Status queued = queue_receive(owner, *rest); !queued) [[unlikely]] {
      return queued.error().value;
    }
    if (watched) debug::on_receive_queued(owner, *rest);
  }
  return 0;
}

template <class H>
[[gnu::cold, gnu::noinline]] int receive_watched(Call call, typename H::FaceType* face,
                                                 ibv_recv_wr*& rest) {
  const WatchedCall<H> watched(call, face);
  if (watched.error() != 0) return watched.error();
  const int error = queue_receives<true>(watched.object(), rest);
  finish_pending();
  return watched.conclude(error);
}

int receive(ibv_qp* face, ibv_recv_wr*& rest) {
  QueuePair* const qp = unwatched<QpHandle>(face);
  if (qp == nullptr) return receive_watched<QpHandle>("ibv_post_recv", face, rest);
  const Locked held(qp->engine().lock(), std::adopt_lock);
  const int error = queue_receives<false>(*qp, rest);
  qp->engine().agenda.run_all();
  return error;
}

int receive(ibv_srq* face, ibv_recv_wr*& rest) {
  SharedReceiveQueue* const srq = unwatched<SrqHandle>(face);
  if (srq == nullptr) return receive_watched<SrqHandle>("ibv_post_srq_recv", face, rest);
  const Locked held(srq->member().lock(), std::adopt_lock);
  return queue_receives<false>(*srq, rest);
}

template <class Face>
[[gnu::flatten, gnu::noinline]] int post_receives(Face* face, ibv_recv_wr* requests,
                                                  ibv_recv_wr** bad) noexcept {
  int error = 0;
  try {
    error = receive(face, requests);
  } catch (const std::exception&) {
    error = ENOMEM;
  }
  return report(error, requests, bad);
}

// One sound receive needs no call at all, and so saves no registers.
[[gnu::flatten]] int post_recv(ibv_qp* face, ibv_recv_wr* requests, ibv_recv_wr** bad) noexcept {
  QueuePair* const qp = unwatched<QpHandle>(face);
  if (qp != nullptr && requests != nullptr && requests->next == nullptr && requests->num_sge == 1)
      [[likely]] {
    Mutex& mutex = qp->engine().mutex();
    if (mutex.if_favoured(
            [&] { return &mutex == &qp->engine().mutex() && qp->try_post_receive(*requests); }))
      return 0;
  }
  return post_receives(face, requests, bad);
}

}  // namespace

[[gnu::flatten]] int post_together(Call call, ibv_qp* qp, ibv_send_wr* requests) noexcept {
  const std::optional<int> error = send_one(qp, requests);
  return error ? *error : send_together(call, qp, requests);
}

void install_posting(verbs_context& context) {
  context.context.ops.post_send = post_send;
  context.context.ops.post_recv = post_recv;
  context.context.ops.post_srq_recv = post_receives<ibv_srq>;
}

}  // namespace weft::abi
