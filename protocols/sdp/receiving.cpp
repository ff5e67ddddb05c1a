// What arrives on a stream.
#include "weft/sdp/stream.hpp"

namespace weft::sdp {

Status Stream::on_message(Buffer buffer) {
  WEFT_TRY(message, parse_message(buffer.bytes()));
  WEFT_CHECK(credits_.on_receive(message.flow));
  awaits_first_message_ = false;
  const bool in_stream = !message.payload.empty() || message.mid == Mid::source_available ||
                         message.mid == Mid::disconnect;
  if (in_stream && peer_ended_) return violation("the stream went on after DisConn");
  if (in_stream && (offer_.size() != 0 || read_from_offer_ != 0 || owes_send_small_)) {
    return violation("the stream went on before SrcAvail was answered");
  }
  WEFT_CHECK(on_control(message));
  WEFT_CHECK(on_payload(message, std::move(buffer)));
  // Only a side that knows that the other has everything disconnects. On iWARP, a SEND that has
  // completed could still be lost.
  if (peer_ended_ && output_ == Output::ended && credits_.is_acknowledged(end_sequence_)) {
    link_.disconnect();
  }
  return {};
}

Status Stream::on_control(const Message& message) {
  switch (message.mid) {
    case Mid::source_available: {
      const std::size_t sent = message.payload.size();
      WEFT_TRY(rest, RemoteSlice::from_wire(RemoteKey{message.key}, message.address + sent,
                                            message.length - sent));
      offer_ = rest;
      return {};
    }
    case Mid::read_complete:
      if (!lending_ || message.length > lent_) return violation("RdmaRdCompl exceeds the offer");
      lent_ -= message.length;
      lending_ = lent_ != 0;
      return {};
    case Mid::send_small:
      if (!std::exchange(lending_, false)) return violation("SendSm answers no offer");
      return {};
    case Mid::disconnect:
      peer_ended_ = true;
      // If the two ends crossed, neither acknowledges the other.
      owes_update_ = output_ == Output::ended;
      return {};
    case Mid::abort:
      return fail("SDP", ECONNRESET, "the peer aborted the stream");
    case Mid::data:
    case Mid::hello:
    case Mid::hello_ack:
      break;
  }
  return {};
}

/// A payload stays where it arrived, unless it is small and fits behind the one before. So a peer
/// of many small writes runs out of credit by their bytes and not by their number.
Status Stream::on_payload(const Message& message, Buffer buffer) {
  const Bytes payload = message.payload;
  if (payload.empty() ||
      (payload.size() < small_write && !unread_.empty() && unread_.back().append(payload))) {
    repost(std::move(buffer));
    return {};
  }
  WEFT_CHECK(buffer.remove_prefix(headers_size(message.mid)));
  unread_.push_back(std::move(buffer));
  return {};
}

void Stream::repost(Buffer buffer) {
  if (closed_) return;
  check(link_.receive(std::move(buffer)).status());
  credits_.on_repost();
}

void Stream::consume(std::size_t count) {
  if (count == 0) return;
  if (count < unread_.front().size()) return check(unread_.front().remove_prefix(count));
  repost(std::move(unread_.front()));
  unread_.pop_front();
  transmit();
}

/// Asks for the rest of the peer's offer in Data messages.
void Stream::decline_offer() {
  if (offer_.size() == 0) return;
  offer_ = {};
  owes_send_small_ = true;
}

}  // namespace weft::sdp
