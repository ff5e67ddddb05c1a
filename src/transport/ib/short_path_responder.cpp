// The short path at the responder.
#include "base/prefetch.hpp"
#include "transport/ib/connection.hpp"
#include "transport/ib/short_path.hpp"

namespace weft::transport::ib {
namespace {

void complete_receive(verbs::QueuePair& qp, const ShortHead& head, ibv_wc_opcode opcode) {
  const bool immediate = (head.kind & has_immediate) != 0;
  ibv_wc wc{.opcode = opcode,
            .byte_len = head.length,
            .imm_data = immediate ? head.immediate : 0,
            .src_qp = head.msn,
            .wc_flags = immediate ? unsigned{IBV_WC_WITH_IMM} : 0};
  qp.complete_receive(wc, (head.kind & is_solicited) != 0);
}

}  // namespace

void ShortPath::prefetch_queue_pair(wire::Qpn number) const {
  if (const verbs::QueuePair* const qp = device_.queue_pairs.find(number, engine_)) qp->prefetch();
}

void ShortPath::prefetch_connection(wire::Qpn number) const {
  const Connection* const connection = connection_for(number);
  if (connection == nullptr) return;
  const auto prefetch_from = [](const auto& first, const auto& last) {
    prefetch(&first, reinterpret_cast<const std::byte*>(&last + 1) -
                         reinterpret_cast<const std::byte*>(&first));
  };
  prefetch_from(connection->peer_, connection->responder_.executor_);
  __builtin_prefetch(&connection->responder_.answers_);
  __builtin_prefetch(connection->peer_.path.get());
  const verbs::SendQueue& sends = device_.queue_pairs.find(number)->sends();
  __builtin_prefetch(&sends[sends.oldest()]);
  __builtin_prefetch(&sends[sends.end()]);
}

inline Connection* ShortPath::ready_to_respond(wire::Qpn number, const Lane* back) const {
  Connection* const connection = connection_for(number);
  if (connection == nullptr || back == nullptr) return nullptr;
  const Responder& responder = connection->responder_;
  // An ACK would go where this end is connected to, which need not be where the request came from.
  if (connection->peer_.lane() != back || responder.fatal_ || responder.executor_.in_message() ||
      !responder.answers_.empty() || responder.qp_.awaits_first_request()) [[unlikely]] {
    return nullptr;
  }
  return connection;
}

bool ShortPath::take_request(std::span<const std::byte> frame, Batch& batch) {
  if (frame.size() <= short_header) return false;
  const ShortHead head = ShortHead::read(frame.data());
  if (batch.ready == nullptr || batch.ready->peer_.own_qp != head.dest_qp) {
    batch.ready = ready_to_respond(head.dest_qp, batch.back);
    if (batch.ready == nullptr) return false;
    batch.served = head.dest_qp;
  }
  Responder& responder = batch.ready->responder_;
  const Peer& peer = batch.ready->peer_;
  if (head.source() != peer.qp || head.mtu != peer.mtu || head.psn != responder.expected_)
      [[unlikely]] {
    return false;
  }
  const std::uint32_t kind = head.kind & ~(has_immediate | is_solicited);
  if (kind == short_send) [[likely]] {
    return take_send(responder, head, frame, batch);
  }
  if (kind == short_write) return take_write(responder, head, frame, batch);
  return head.kind == short_read && take_read(responder, head, frame, batch);
}

inline void ShortPath::note_executed(Responder& responder, std::uint32_t packets, Batch& batch) {
  responder.qp_.counters().note_traffic();
  responder.expected_ = responder.expected_ + packets;
  responder.msn_ = (responder.msn_ + 1) & wire::mask24;
  responder.nak_sent_ = false;
  batch.has_news = true;
}

inline void ShortPath::note_placed(Responder& responder, std::uint32_t length, Batch& batch) {
  const std::uint32_t packets = responder.peer_.packets_for(length);
  responder.qp_.counters().count_received(length, packets);
  responder.qp_.counters().count_sent(0, 1);  // the receipt
  ++batch.receipts;
  note_executed(responder, packets, batch);
}

inline bool ShortPath::take_send(Responder& responder, const ShortHead& head,
                                 std::span<const std::byte> frame, Batch& batch) {
  const std::span<const std::byte> payload = payload_of(frame, short_header, head.length);
  if (payload.empty() || !responder.qp_.receiver().fill_at_once(device_.keys, payload))
    return false;
  note_placed(responder, head.length, batch);
  complete_receive(responder.qp_, head, IBV_WC_RECV);
  return true;
}

inline bool ShortPath::take_write(Responder& responder, const ShortHead& head,
                                  std::span<const std::byte> frame, Batch& batch) {
  const std::span<const std::byte> payload = payload_of(frame, header_with_reth, head.length);
  if (payload.empty()) return false;
  const wire::Reth target = read_target(frame.data());
  if (target.length != head.length) return false;
  const bool notifies = (head.kind & has_immediate) != 0;
  const verbs::Grant* const grant = grant_for(responder, target, IBV_ACCESS_REMOTE_WRITE);
  if (grant == nullptr || (notifies && !responder.qp_.receiver().take_at_once())) return false;
  store_in_order(verbs::KeyTable::segment_of(*grant, target.address, target.length).data,
                 payload.data(), payload.size());
  note_placed(responder, head.length, batch);
  if (notifies) {
    complete_receive(responder.qp_, head, IBV_WC_RECV_RDMA_WITH_IMM);
  } else {
    ++responder.qp_.counters().writes_landed;
    offer_lease(responder, *grant, batch);
  }
  return true;
}

inline bool ShortPath::take_read(Responder& responder, const ShortHead& head,
                                 std::span<const std::byte> frame, Batch& batch) {
  // Only the general code keeps READs waiting, and so can see that there are too many.
  if (frame.size() != header_with_reth || head.length != 0 ||
      head.immediate - 1 >= responder.qp_.attributes().max_dest_rd_atomic) {
    return false;
  }
  const wire::Reth source = read_target(frame.data());
  if (source.length - 1 >= largest_short_payload) return false;
  const verbs::Grant* const grant = grant_for(responder, source, IBV_ACCESS_REMOTE_READ);
  if (grant == nullptr) return false;
  RingWriter& responses = batch.back->responses();
  const std::uint32_t offset = payload_offset(short_header, source.length);
  std::byte* const response = responses.reserve(offset + source.length);
  if (response == nullptr) return false;

  const Peer& peer = responder.peer_;
  const std::uint32_t msn = (responder.msn_ + 1) & wire::mask24;
  ShortHead{short_response, peer.qp, head.psn, source.length, 0, msn, peer.mtu}.write(response);
  load_in_order(response + offset,
                verbs::KeyTable::segment_of(*grant, source.address, source.length).data,
                source.length);
  // Before the requester can act on the answer.
  offer_lease(responder, *grant, batch);
  responses.publish(offset + source.length);
  const std::uint32_t packets = peer.packets_for(source.length);
  responder.qp_.counters().count_received(0, 1);
  responder.qp_.counters().count_sent(source.length, packets);
  note_executed(responder, packets, batch);
  responder.acknowledgement_.reset();  // the answer acknowledges all before it
  return true;
}

inline const verbs::Grant* ShortPath::grant_for(const Responder& responder,
                                                const wire::Reth& target,
                                                std::uint32_t right) const {
  const verbs::QueuePair& qp = responder.qp_;
  if ((qp.attributes().qp_access_flags & right) == 0) return nullptr;
  return device_.keys.plain_grant(
      {target.key, right, target.address, target.length, qp.protection(), qp.number()});
}

inline void ShortPath::offer_lease(Responder& responder, const verbs::Grant& grant, Batch& batch) {
  if (std::exchange(batch.leased_key, grant.key) != grant.key)
    responder.executor_.offer_lease(grant);
}

}  // namespace weft::transport::ib
