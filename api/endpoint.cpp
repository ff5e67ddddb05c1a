// The three services: which attributes each transition has.
#include <algorithm>
#include <cstring>

#include "manual_state.hpp"
#include "timers.hpp"
#include "weft/plumbing/byte_order.hpp"

namespace weft::inline v1 {

using detail::ManualState;

static_assert(UdQueuePair::header_size == detail::datagram_header);

std::array<std::byte, Endpoint::encoded_size> Endpoint::encode() const {
  std::array<std::byte, encoded_size> bytes{};
  std::ranges::copy(plumbing::pack(queue_pair, first_psn, queue_key, lid, mtu),
                    std::ranges::copy(gid, bytes.begin()).out);
  return bytes;
}

Result<Endpoint> Endpoint::decode(std::span<const std::byte> bytes) {
  using plumbing::load;
  if (bytes.size() < encoded_size) return fail("Endpoint::decode", EBADMSG, "too few bytes");
  Endpoint endpoint{.queue_pair = load<std::uint32_t>(bytes, 16),
                    .first_psn = load<std::uint32_t>(bytes, 20),
                    .queue_key = load<std::uint32_t>(bytes, 24),
                    .lid = load<std::uint16_t>(bytes, 28),
                    .mtu = load<std::uint16_t>(bytes, 30)};
  std::ranges::copy(bytes.first(endpoint.gid.size()), endpoint.gid.begin());
  return endpoint;
}

namespace detail {

template <class Base>
const Endpoint& Manual<Base>::endpoint() const {
  return ManualState::of(*this).endpoint;
}

template <class Base>
QueuePairStage Manual<Base>::stage() const {
  return ManualState::of(*this).stage();
}

template <class Base>
Status Manual<Base>::close() {
  return ManualState::of(*this).close();
}

template class Manual<QueuePair>;
template class Manual<ReliableQueuePair>;

}  // namespace detail

Result<RcQueuePair> RcQueuePair::create(const Domain& domain, const Init& init,
                                        const QueueOptions& options) {
  WEFT_TRY(state, ManualState::make(domain, IBV_QPT_RC, init.port, 0, options));
  return RcQueuePair(std::move(state));
}

Status RcQueuePair::modify(const ReadyToReceive& transition) {
  ibv_qp_attr attributes{.min_rnr_timer = detail::rnr_delay_code(transition.rnr_delay)};
  attributes.max_dest_rd_atomic = std::min<std::uint32_t>(
      transition.incoming_reads, domain().device().capabilities().max_incoming_reads);
  return ManualState::of(*this).make_ready_to_receive(
      &transition.peer, attributes, IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

Status RcQueuePair::modify(const ReadyToSend& transition) {
  WEFT_CHECK(
      detail::check_retries("ibv_modify_qp", transition.retry_count, transition.rnr_retry_count));
  ibv_qp_attr attributes{.timeout = detail::ack_timeout_code(transition.ack_timeout),
                         .retry_cnt = transition.retry_count,
                         .rnr_retry = transition.rnr_retry_count};
  attributes.max_rd_atomic = std::min<std::uint32_t>(
      transition.outgoing_reads, domain().device().capabilities().max_outgoing_reads);
  return ManualState::of(*this).make_ready_to_send(
      attributes, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

Status RcQueuePair::connect(const Endpoint& peer) {
  WEFT_CHECK(modify(ReadyToReceive{peer}));
  return modify(ReadyToSend{});
}

Result<UcQueuePair> UcQueuePair::create(const Domain& domain, const Init& init,
                                        const QueueOptions& options) {
  WEFT_TRY(state, ManualState::make(domain, IBV_QPT_UC, init.port, 0, options));
  return UcQueuePair(std::move(state));
}

Status UcQueuePair::modify(const ReadyToReceive& transition) {
  return ManualState::of(*this).make_ready_to_receive(&transition.peer, {}, 0);
}

Status UcQueuePair::modify(const ReadyToSend& /*transition*/) {
  return ManualState::of(*this).make_ready_to_send({}, 0);
}

Status UcQueuePair::connect(const Endpoint& peer) {
  WEFT_CHECK(modify(ReadyToReceive{peer}));
  return modify(ReadyToSend{});
}

Batch<ConnectedVerbs> UcQueuePair::batch() {
  return Batch<ConnectedVerbs>(detail::Internals::shared(*this));
}

Result<UdQueuePair> UdQueuePair::create(const Domain& domain, const Init& init,
                                        const QueueOptions& options) {
  WEFT_TRY(state, ManualState::make(domain, IBV_QPT_UD, init.port, init.queue_key, options));
  WEFT_CHECK(state->make_ready_to_receive(nullptr, {}, 0));
  WEFT_CHECK(state->make_ready_to_send({}, 0));
  return UdQueuePair(std::move(state));
}

Result<AddressHandle> UdQueuePair::address(const Endpoint& peer) {
  ManualState& self = ManualState::of(*this);
  return self.address(peer, self.path_to(peer));
}

Result<AddressHandle> UdQueuePair::sender_of(const Completion& received) {
  using detail::Internals;
  const detail::Block* const block = Internals::block(Internals::buffer(received));
  std::optional<ibv_wc> entry = Internals::sender(received);
  if (!entry || block->capacity < header_size) {
    return fail("UdQueuePair::sender_of", EINVAL, "the completion holds no datagram");
  }
  ManualState& self = ManualState::of(*this);
  ibv_ah_attr path{};
  WEFT_CHECK(
      detail::check("ibv_init_ah_from_wc",
                    ibv_init_ah_from_wc(domain().device().native(), self.port_number, &*entry,
                                        reinterpret_cast<ibv_grh*>(block->base), &path)));
  Endpoint sender{.queue_pair = entry->src_qp,
                  .queue_key = self.endpoint.queue_key,
                  .lid = path.dlid,
                  .mtu = self.endpoint.mtu};
  std::memcpy(sender.gid.data(), path.grh.dgid.raw, sender.gid.size());
  return self.address(sender, path);
}

Batch<DatagramVerbs> UdQueuePair::batch() {
  return Batch<DatagramVerbs>(detail::Internals::shared(*this));
}

ibv_ah* AddressHandle::native() const { return state().native.get(); }

}  // namespace weft::inline v1
