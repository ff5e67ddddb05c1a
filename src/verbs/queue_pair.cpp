// A queue pair's life: creation, changes of state and destruction.
#include "verbs/queue_pair.hpp"

#include "inspect/explain.hpp"
#include "verbs/names.hpp"
#include "verbs/transitions.hpp"

namespace weft::verbs {
namespace {

using inspect::refuse;

Status check_sizes(const ibv_qp_cap& sizes) {
  struct Bound {
    const char* name;
    std::uint32_t value, highest;
  };
  const Bound bounds[]{{"max_send_wr", sizes.max_send_wr, limits::requests_per_queue},
                       {"max_recv_wr", sizes.max_recv_wr, limits::requests_per_queue},
                       {"max_send_sge", sizes.max_send_sge, limits::sges},
                       {"max_recv_sge", sizes.max_recv_sge, limits::sges}};
  for (const Bound& bound : bounds) {
    if (bound.value > bound.highest) {
      return refuse(EINVAL, "ibv_create_qp: {} is {}; the limit is {}", bound.name, bound.value,
                    bound.highest);
    }
  }
  // No query gives this limit, so correct programs find it by failing. That needs no explanation.
  if (sizes.max_inline_data > limits::inline_bytes) return fail(EINVAL);
  return {};
}

template <class Queue>
Member* member_of(Queue* queue) {
  return queue != nullptr ? &queue->member() : nullptr;
}

Status check_parents(const QueuePair::Options& options) {
  const bool sends = options.type != IBV_QPT_XRC_RECV;
  const bool receives = sends && options.type != IBV_QPT_XRC_SEND;
  const char* const missing = !sends && options.xrc_domain == nullptr     ? "an XRC domain"
                              : sends && options.domain == nullptr        ? "a protection domain"
                              : sends && options.send_cq == nullptr       ? "send_cq"
                              : receives && options.receive_cq == nullptr ? "recv_cq"
                                                                          : nullptr;
  if (missing != nullptr) return refuse(EINVAL, "ibv_create_qp: this type needs {}", missing);
  if (options.shared_queue != nullptr && options.shared_queue->xrc_domain() != nullptr) {
    return refuse(EINVAL, "ibv_create_qp: an XRC SRQ cannot be attached to a queue pair");
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<QueuePair>> QueuePair::create(Context& context, Options options) {
  if (const Dialect& dialect = context.device().dialect; !dialect.has(options.type)) {
    return refuse(EOPNOTSUPP, "ibv_create_qp: an {} adapter has RC queue pairs only", dialect.name);
  }
  WEFT_CHECK(check_parents(options));
  if (options.receive_cq == nullptr || options.shared_queue != nullptr) {
    options.sizes.max_recv_wr = options.sizes.max_recv_sge = 0;
  }
  if (options.send_cq == nullptr) options.sizes = {};
  WEFT_CHECK(check_sizes(options.sizes));
  Device& device = context.device();
  const bool reaches_far = options.xrc_domain != nullptr || options.domain->has_windows();
  EngineCore& home = device.engines.join(
      {member_of(options.send_cq), member_of(options.receive_cq), member_of(options.shared_queue)},
      reaches_far ? &device.engines.first() : nullptr);
  WEFT_TRY(engine, device.queue_pairs.make_room(home));
  const Hold held(engine->mutex());
  return std::make_unique<QueuePair>(context, options, *engine);
}

QueuePair::QueuePair(Context& context, const Options& options, EngineCore& engine)
    : Object(context),
      engine_(engine),
      counters_(engine.port_counters[port().index]),
      domain_(options.domain),
      xrc_domain_(options.xrc_domain),
      send_cq_(options.send_cq),
      receive_cq_(options.receive_cq),
      shared_queue_(options.shared_queue),
      protection_(domain_ ? domain_->protection() : nullptr),
      type_(options.type),
      has_own_receives_(receive_cq_ && !shared_queue_),
      hears_own_multicast_(options.hears_own_multicast),
      is_stand_in_(options.stands_for.has_value()),
      sends_(options.type, options.sizes, options.signal_all, device().dialect),
      receives_(options.sizes.max_recv_wr, options.sizes.max_recv_sge),
      receiver_(shared_queue_ ? &shared_queue_->queue() : &receives_, shared_queue_.get(),
                receive_cq_.get(), shared_queue_ ? &shared_queue_->domain() : domain_.get()),
      on_overrun_([this] {
        if (state() != IBV_QPS_ERR) fail(IBV_EVENT_QP_FATAL, "its CQ has overrun");
      }),
      number_(is_stand_in_ ? *options.stands_for : device().queue_pairs.add(engine, *this)),
      xrc_identity_(xrc_domain_ ? xrc_domain_->identity() : nullptr) {}

QueuePair::~QueuePair() {
  const Visit visit(engine_);
  as_sender_.unlink();
  discard_work();
  if (!is_stand_in_) device().queue_pairs.remove(number_);
  // Only closing the device destroys a queue pair that is still attached.
  for (auto group = device().groups.begin(); groups_ != 0;) {
    const auto& [membership, members] = *group++;
    if (std::count(members.begin(), members.end(), this) != 0)
      (void)detach(IpAddress{membership.group});
  }
}

ibv_qp_cap QueuePair::sizes() const {
  return {sends_.capacity(), receives_.capacity(), sends_.max_sges(),
          has_own_receives_ ? receives_.max_sges() : 0, sends_.max_inline()};
}

ibv_qp_attr QueuePair::query() const {
  ibv_qp_attr current = attributes_;
  if (transport_) transport_->report(current);
  return current;
}

Status QueuePair::modify(const ibv_qp_attr& wanted, int mask) {
  const Visit visit(engine_);
  WEFT_TRY(next, plan_transition(type_, number_, attributes_, wanted, mask, port()));
  if (next.qp_state == IBV_QPS_ERR) {
    enter_error();
    return {};
  }
  if (!device().dialect.has_packets) {
    attributes_ = next;
    if (state() == IBV_QPS_RESET) discard_work();
    return {};
  }
  if ((mask & IBV_QP_AV) != 0 && transport_ && transport_->sending()) {
    return refuse(EINVAL, "ibv_modify_qp: QP {:#x} is still draining", number_.value);
  }
  const ibv_qp_attr previous = std::exchange(attributes_, next);
  if ((mask & IBV_QP_AV) != 0) route_ = *port().route_for(next.ah_attr, "ibv_modify_qp");

  if (state() == IBV_QPS_RESET) discard_work();
  if (state() == IBV_QPS_RTR) {
    // Back in INIT while the transport is made, in case that fails or throws.
    attributes_.qp_state = IBV_QPS_INIT;
    Result<std::unique_ptr<Transport>> transport = device().backend.make_transport(*this);
    if (!transport) {
      attributes_ = previous;
      return weft::fail(transport.error());
    }
    transport_ = std::move(*transport);
    attributes_.qp_state = IBV_QPS_RTR;
  }
  if (!transport_) return {};
  transport_->on_modified(mask);
  if (state() == IBV_QPS_RTS) transport_->transmit();
  check_drained();
  return {};
}

void QueuePair::take_connection(std::unique_ptr<Transport> transport, const IpAddress& peer,
                                std::uint8_t outbound_reads, std::uint8_t inbound_reads) {
  transport_ = std::move(transport);
  route_.destination = peer;
  attributes_.qp_state = IBV_QPS_RTS;
  attributes_.qp_access_flags = remote_rights;
  attributes_.max_rd_atomic = outbound_reads;
  attributes_.max_dest_rd_atomic = inbound_reads;
}

void QueuePair::check_drained() {
  if (attributes_.en_sqd_async_notify == 0 || state() != IBV_QPS_SQD || transport_->sending())
    return;
  attributes_.en_sqd_async_notify = 0;
  raise(IBV_EVENT_SQ_DRAINED);
}

void QueuePair::note_established() {
  if (!std::exchange(established_, true)) announce(IBV_EVENT_COMM_EST);
}

void QueuePair::discard_work() {
  if (transport_) transport_->stop();
  transport_.reset();
  receiver_.abandon();
  const auto ours = [this](const Completion& entry) { return entry.wc.qp_num == number_.value; };
  if (send_cq_) send_cq_->purge(ours);
  if (receive_cq_) receive_cq_->purge(ours);
  sends_.clear();
  receives_.clear();
  on_overrun_.unlink();
  established_ = false;
}

Status QueuePair::refuse_early_send() const {
  return refuse(EINVAL, "ibv_post_send: QP {:#x} is in {}, and sends need RTS", number_.value,
                name_of(state()));
}

Status QueuePair::post_unusual_receive(const ibv_recv_wr& request) {
  if (!has_own_receives_) {
    return refuse(EINVAL,
                  "ibv_post_recv: QP {:#x} has no receive queue of its own; post to the SRQ",
                  number_.value);
  }
  if (state() == IBV_QPS_RESET) {
    // A stream has one idle state for both RESET and INIT.
    if (!device().dialect.has_packets) return receives_.post(request);
    return refuse(EINVAL, "ibv_post_recv: QP {:#x} is in RESET; move it to INIT first",
                  number_.value);
  }
  WEFT_CHECK(receives_.post(request));
  flush_receives();
  return {};
}

}  // namespace weft::verbs
