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

// Apart, so that a plain request does not pay for its registers.
[[gnu::flatten, gnu::noinline]] int post_any(verbs::SendQueue& sends, const ibv_send_wr& request,
                                             wire::Qpn owner) {
  const Status queued = sends.post(request, nullptr, owner);
  return queued ? 0 : queued.error().value;
}

}  // namespace

void Connection::transmit() {
  // The general code counts a longer burst, and so lets others have a turn.
  for (int left = burst_bytes / largest_short_payload;
       requester_.has_unsent() && !requester_.waits_for_answers(); --left) {
    const auto outcome = left > 0 ? ShortPath::send_next(*this) : ShortPath::Outcome::gave_way;
    if (outcome == ShortPath::Outcome::gave_way) return requester_.transmit();
    if (outcome == ShortPath::Outcome::must_wait) return;
  }
}

int Connection::post(verbs::QueuePair& qp, const ibv_send_wr& request) noexcept try {
  const bool first_in_line = !requester_.has_unsent();
  verbs::SendQueue& sends = qp.sends();
  verbs::SendRequest* queued = sends.try_post_plain(request);
  if (queued == nullptr) {
    if (const int error = post_any(sends, request, peer_.own_qp); error != 0) return error;
    queued = &sends[sends.end() - 1];
  }
  if (first_in_line ? ShortPath::send(*this, *queued) == ShortPath::Outcome::gave_way
                    : !requester_.waits_for_answers()) [[unlikely]] {
    requester_.transmit();
    qp.engine().agenda.run_all();
  }
  return 0;
} catch (const std::exception&) {
  return ENOMEM;
}

ShortPath::Outcome ShortPath::send_next(Connection& connection) {
  return send(connection, connection.requester_.queue_[connection.requester_.next_]);
}

inline ShortPath::Outcome ShortPath::send(Connection& connection, verbs::SendRequest& request) {
  Requester& requester = connection.requester_;
  Lane* const lane = connection.peer_.lane();
  if (lane == nullptr || connection.peer_.service != wire::Service::rc ||
      requester.next_ != requester.numbered_ || requester.rnr_streak_ != 0 ||
      requester.congestion_ ||
      requester.sending_ - requester.unacknowledged_ >= Requester::most_packets_before_a_request ||
      request.length - 1 >= largest_short_payload || request.has(IBV_SEND_FENCE)) [[unlikely]] {
    return Outcome::gave_way;
  }
  // Apart, so that each is compiled for its own header.
  if (request.opcode == IBV_WR_SEND) [[likely]] {
    return send_data(connection, *lane, request);
  }
  if (request.opcode > IBV_WR_RDMA_READ ||
      (requester.next_ == requester.queue_.oldest() && lane->may_prefer_lease() &&
       (request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_RDMA_READ))) [[unlikely]] {
    return Outcome::gave_way;
  }
  if (request.opcode == IBV_WR_RDMA_WRITE) return send_data(connection, *lane, request);
  return request.opcode == IBV_WR_RDMA_READ ? send_read(connection, *lane, request)
                                            : send_data(connection, *lane, request);
}

inline ShortPath::Outcome ShortPath::send_data(Connection& connection, Lane& lane,
                                               verbs::SendRequest& request) {
  const ibv_wr_opcode opcode = request.opcode;
  const std::uint32_t length = request.length;
  const bool writes = opcode < IBV_WR_SEND;
  const std::uint32_t offset = payload_offset(writes ? header_with_reth : short_header, length);
  const std::byte* const payload = request.has(IBV_SEND_INLINE)
                                       ? request.inline_data()
                                       : connection.qp_.plain_memory(request, verbs::local_read);
  if (payload == nullptr || !lane.has_room_for_receipt()) [[unlikely]] {
    return Outcome::gave_way;
  }
  std::byte* const frame = lane.requests().reserve(offset + length);
  if (frame == nullptr) [[unlikely]] {
    return Outcome::gave_way;
  }
  const Peer& peer = connection.peer_;
  const bool solicits = request.has(IBV_SEND_SOLICITED) && opcode != IBV_WR_RDMA_WRITE;
  const wire::Psn psn = connection.requester_.sending_;
  const std::uint32_t packets = peer.packets_for(length);
  const ShortHead head{short_kinds[opcode] | (solicits ? is_solicited : 0),
                       peer.qp,
                       psn,
                       length,
                       request.immediate,
                       peer.own_qp.value,
                       peer.mtu};
  note_sent(connection, request, packets);
  lane.expect_receipt(head.source(), psn + packets);
  head.write(frame);
  if (writes) write_target(frame, {request.remote_address, request.remote_key, length});
  load_in_order(frame + offset, payload, length);
  lane.requests().publish(offset + length);
  connection.qp_.counters().count_sent(length, packets);
  writes ? lane.announce_one_sided() : lane.announce();
  return Outcome::sent;
}

inline ShortPath::Outcome ShortPath::send_read(Connection& connection, Lane& lane,
                                               verbs::SendRequest& request) {
  Requester& requester = connection.requester_;
  const std::uint32_t depth = requester.read_depth();
  if (requester.questions_.size() >= depth) return Outcome::must_wait;
  std::byte* const frame = lane.requests().reserve(header_with_reth);
  if (frame == nullptr || connection.qp_.plain_memory(request, verbs::local_write) == nullptr)
      [[unlikely]] {
    return Outcome::gave_way;
  }
  const Peer& peer = connection.peer_;
  const ShortHead head{short_read,        peer.qp, requester.sending_, 0, depth,
                       peer.own_qp.value, peer.mtu};
  note_sent(connection, request, peer.packets_for(request.length));
  requester.questions_.push_back(requester.sending_);
  head.write(frame);
  write_target(frame, {request.remote_address, request.remote_key, request.length});
  lane.requests().publish(header_with_reth);
  connection.qp_.counters().count_sent(0, 1);
  lane.announce_one_sided();
  return Outcome::sent;
}

inline void ShortPath::note_sent(Connection& connection, verbs::SendRequest& request,
                                 std::uint32_t packets) {
  Requester& requester = connection.requester_;
  if (!requester.timer_.running()) [[unlikely]] {
    requester.start_ack_timer();
  }
  request.first_psn = requester.sending_;
  request.packets = packets;
  requester.sending_ = requester.sent_ = requester.unassigned_ = requester.sending_ + packets;
  requester.numbered_ = ++requester.next_;
}

Connection* ShortPath::connection_for(wire::Qpn number) const {
  verbs::QueuePair* const qp = device_.queue_pairs.find(number, engine_);
  if (qp == nullptr || qp->type() != IBV_QPT_RC || !qp->accepts_packets()) [[unlikely]] {
    return nullptr;
  }
  return static_cast<Connection*>(qp->transport());
}

inline void ShortPath::go_on(Connection& connection) {
  if (!connection.requester_.has_unsent()) return;
  if (connection.qp_.state() == IBV_QPS_RTS) [[likely]] {
    return connection.transmit();
  }
  if (connection.qp_.state() != IBV_QPS_ERR) connection.requester_.transmit();
}

inline void ShortPath::acknowledge(wire::Qpn sender, wire::Psn end, std::uint32_t count) {
  Connection* const connection = connection_for(sender);
  if (connection == nullptr) [[unlikely]] {
    return;
  }
  connection->qp_.counters().count_received(0, count);
  if (count > 2 && !connection->requester_.congestion_)
    skip_unsignaled(connection->requester_, end, count);
  connection->requester_.on_ack(end);
  go_on(*connection);
}

// If the receipts are for just the oldest requests, only their flags need looking at. The last is
// left to the general code.
inline void ShortPath::skip_unsignaled(Requester& requester, wire::Psn end, std::uint32_t count) {
  const verbs::SendQueue& queue = requester.queue_;
  const std::uint32_t oldest = queue.oldest();
  if (count > requester.next_ - oldest || !requester.questions_.empty()) return;
  const verbs::SendRequest& last = queue[oldest + count - 1];
  if (last.first_psn + last.packets != end) return;
  std::uint32_t skipped = 0;
  while (skipped < count - 1 && !queue[oldest + skipped].has(IBV_SEND_SIGNALED)) ++skipped;
  if (skipped == 0) return;
  requester.unacknowledged_ = queue[oldest + skipped].first_psn;
  requester.qp_.complete_unsignaled_sends(skipped);
}

void ShortPath::take_receipts(Lane& lane) {
  lane.take_receipts([this](wire::Qpn sender, wire::Psn end, std::uint32_t count) {
    acknowledge(sender, end, count);
  });
}

bool ShortPath::take_response(std::span<const std::byte> frame, const Lane* back) {
  if (frame.size() <= short_header || back == nullptr) return false;
  const ShortHead head = ShortHead::read(frame.data());
  const std::span<const std::byte> payload = payload_of(frame, short_header, head.length);
  if (head.kind != short_response || payload.empty()) return false;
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
  store_in_order(memory, payload.data(), payload.size());
  requester.qp_.counters().count_received(head.length, request.packets);
  requester.unacknowledged_ = head.psn + request.packets;
  requester.qp_.complete_send();
  requester.note_progress(head.psn);
  go_on(*connection);
  return true;
}

}  // namespace weft::transport::ib
