// The short path at the requester: requests out, and receipts and a READ's data back.
#include "transport/ib/connection.hpp"
#include "transport/ib/short_path.hpp"

namespace weft::transport::ib {
namespace {

constexpr auto short_kinds = [] {
  std::array<std::uint32_t, IBV_WR_RDMA_READ> kinds{};
  kinds[IBV_WR_RDMA_WRITE] = short_write;
  kinds[IBV_WR_RDMA_WRITE_WITH_IMM] = short_write | has_immediate;
  kinds[IBV_WR_SEND] = short_send;
  kinds[IBV_WR_SEND_WITH_IMM] = short_send | has_immediate;
  return kinds;
}();

}  // namespace

void Connection::transmit() { ShortPath::transmit(requester_); }

inline void ShortPath::transmit(Requester& requester) {
  if (requester.next_ == requester.queue_.end()) [[unlikely]] {
    return;
  }
  const Outcome outcome = send_next(requester);
  if (outcome == Outcome::gave_way ||
      (outcome == Outcome::sent && requester.next_ != requester.queue_.end())) [[unlikely]] {
    requester.transmit();
  }
}

ShortPath::Outcome ShortPath::send_next(Requester& requester) {
  Lane* const lane = requester.peer_.lane();
  verbs::SendRequest& request = requester.queue_[requester.next_];
  if (lane == nullptr || requester.peer_.service != wire::Service::rc ||
      requester.next_ != requester.numbered_ || requester.rnr_streak_ != 0 ||
      requester.congestion_ ||
      requester.unassigned_ - requester.unacknowledged_ >=
          Requester::most_packets_before_a_request ||
      request.length - 1 >= largest_short_payload || request.has(IBV_SEND_FENCE)) [[unlikely]] {
    return Outcome::gave_way;
  }
  // Apart, so that each is compiled for its own header.
  if (request.opcode == IBV_WR_SEND) [[likely]] {
    return send_data(requester, *lane, request);
  }
  if (request.opcode > IBV_WR_RDMA_READ ||
      (requester.next_ == requester.queue_.oldest() && lane->may_prefer_lease() &&
       (request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_RDMA_READ))) [[unlikely]] {
    return Outcome::gave_way;
  }
  return request.opcode == IBV_WR_RDMA_READ ? send_read(requester, *lane, request)
                                            : send_data(requester, *lane, request);
}

inline ShortPath::Outcome ShortPath::send_data(Requester& requester, Lane& lane,
                                               verbs::SendRequest& request) {
  const ibv_wr_opcode opcode = request.opcode;
  const std::uint32_t length = request.length;
  const bool writes = opcode < IBV_WR_SEND;
  const std::uint32_t header = writes ? header_with_reth : short_header;
  const std::byte* const payload = request.has(IBV_SEND_INLINE)
                                       ? request.inline_data()
                                       : requester.qp_.plain_memory(request, verbs::local_read);
  if (payload == nullptr || !lane.has_room_for_receipt()) [[unlikely]] {
    return Outcome::gave_way;
  }
  std::byte* const frame = lane.requests().reserve(header + length);
  if (frame == nullptr) [[unlikely]] {
    return Outcome::gave_way;
  }
  const Peer& peer = requester.peer_;
  const bool solicits = request.has(IBV_SEND_SOLICITED) && opcode != IBV_WR_RDMA_WRITE;
  const std::uint32_t packets = peer.packets_for(length);
  lane.expect_receipt(peer.own_qp, requester.sending_ + packets);
  const ShortHead head{short_kinds[opcode] | (solicits ? is_solicited : 0),
                       peer.qp,
                       requester.sending_,
                       length,
                       request.immediate,
                       peer.own_qp.value,
                       peer.mtu};
  head.write(frame);
  if (writes) write_target(frame, {request.remote_address, request.remote_key, length});
  load_in_order(frame + header, payload, length);
  lane.requests().publish(header + length);
  writes ? lane.announce_one_sided() : lane.announce();
  requester.qp_.engine().counters.count_sent(length, packets);
  note_sent(requester, request, packets);
  return Outcome::sent;
}

inline ShortPath::Outcome ShortPath::send_read(Requester& requester, Lane& lane,
                                               verbs::SendRequest& request) {
  const std::uint32_t depth = requester.read_depth();
  if (requester.questions_.size() >= depth) return Outcome::must_wait;
  std::byte* const frame = lane.requests().reserve(header_with_reth);
  if (frame == nullptr || requester.qp_.plain_memory(request, verbs::local_write) == nullptr)
      [[unlikely]] {
    return Outcome::gave_way;
  }
  const Peer& peer = requester.peer_;
  const std::uint32_t packets = peer.packets_for(request.length);
  ShortHead{short_read, peer.qp, requester.sending_, 0, depth, peer.own_qp.value, peer.mtu}.write(
      frame);
  write_target(frame, {request.remote_address, request.remote_key, request.length});
  lane.requests().publish(header_with_reth);
  lane.announce_one_sided();
  requester.questions_.push_back(requester.sending_ + packets);
  requester.qp_.engine().counters.count_sent(0, 1);
  note_sent(requester, request, packets);
  return Outcome::sent;
}

inline void ShortPath::note_sent(Requester& requester, verbs::SendRequest& request,
                                 std::uint32_t packets) {
  request.first_psn = requester.sending_;
  request.packets = packets;
  requester.sending_ = requester.sent_ = requester.unassigned_ = requester.sending_ + packets;
  requester.numbered_ = ++requester.next_;
  if (!requester.timer_.running()) [[unlikely]] {
    requester.start_ack_timer();
  }
}

Connection* ShortPath::connection_for(wire::Qpn number) const {
  verbs::QueuePair* const qp = device_.queue_pairs.find(number, engine_);
  if (qp == nullptr || qp->type() != IBV_QPT_RC || !qp->accepts_packets()) [[unlikely]] {
    return nullptr;
  }
  return static_cast<Connection*>(qp->transport());
}

inline void ShortPath::go_on(Connection& connection) {
  Requester& requester = connection.requester_;
  if (requester.next_ == requester.queue_.end()) return;
  if (requester.qp_.state() == IBV_QPS_RTS) return connection.transmit();
  if (requester.qp_.state() != IBV_QPS_ERR) requester.transmit();
}

void ShortPath::take_receipts(Lane& lane) {
  lane.take_receipts([this](wire::Qpn sender, wire::Psn end, std::uint32_t count) {
    engine_.counters.count_received(0, count);
    Connection* const connection = connection_for(sender);
    if (connection == nullptr) return;
    connection->requester_.on_ack(end);
    go_on(*connection);
  });
}

bool ShortPath::take_response(std::span<const std::byte> frame, const Lane* back) {
  if (frame.size() <= short_header || back == nullptr) return false;
  const ShortHead head = ShortHead::read(frame.data());
  if (head.kind != short_response || head.length != frame.size() - short_header) return false;
  Connection* const connection = connection_for(head.dest_qp);
  if (connection == nullptr || connection->peer_.lane() != back) return false;

  Requester& requester = connection->requester_;
  if (requester.questions_.empty() || head.mtu != requester.peer_.mtu) return false;
  const verbs::SendRequest& request = requester.queue_[requester.queue_.oldest()];
  if (request.opcode != IBV_WR_RDMA_READ || request.length != head.length ||
      request.first_psn != head.psn || requester.unacknowledged_ != head.psn ||
      requester.questions_.front() != head.psn + request.packets) {
    return false;
  }
  std::byte* const memory = requester.qp_.plain_memory(request, verbs::local_write);
  if (memory == nullptr) return false;
  store_in_order(memory, frame.data() + short_header, head.length);
  engine_.counters.count_received(head.length, request.packets);
  requester.unacknowledged_ = head.psn + request.packets;
  requester.qp_.complete_send();
  requester.note_progress(head.psn);
  go_on(*connection);
  return true;
}

}  // namespace weft::transport::ib
