// What leaves on a stream, and when.
#include "weft/sdp/stream.hpp"

namespace weft::sdp {

std::span<std::byte> Stream::reserve() {
  if (!established_ || closed_ || output_ != Output::open) return {};
  if (!filling_) {
    if (send_buffers_.available() == 0) return {};
    filling_ = *send_buffers_.take();
    check(filling_.resize(header_size));
  }
  return {filling_.data() + filling_.size(), message_size_ - filling_.size()};
}

void Stream::commit(std::size_t count) {
  if (count == 0) return;
  check(filling_.resize(filling_.size() + count));
  transmit();
}

void Stream::shutdown() {
  if (output_ != Output::open) return;
  output_ = Output::ending;
  push_ = true;
  transmit();
}

void Stream::set_coalescing(bool on) {
  options_.coalesce = on;
  transmit();
}

void Stream::probe() {
  if (!established_ || closed_ || awaits_first_message_ || std::exchange(probing_, true)) return;
  const Result<Ticket> sent = link_.write({}, {});
  if (!sent && sent.error().code != ENOTCONN) check(sent.status());
}

/// Data is in a buffer already. Any other message needs one.
bool Stream::can_send(Need need) const {
  return established_ && !closed_ && !awaits_first_message_ && credits_.allow(need) &&
         (need == Need::data || send_buffers_.available() != 0);
}

void Stream::transmit() {
  if (read_from_offer_ != 0 && offer_.size() == 0 && can_send(Need::control)) {
    send({.mid = Mid::read_complete, .length = std::exchange(read_from_offer_, 0)});
  }
  if (owes_send_small_ && read_from_offer_ == 0 && can_send(Need::control)) {
    owes_send_small_ = false;
    send({.mid = Mid::send_small});
  }
  if (unsent() != 0 && can_send(Need::data)) {
    const bool is_small = unsent() < small_write && filling_.size() < message_size_;
    if (!options_.coalesce || push_ || !is_small || in_flight_ == 0) {
      push_ = false;
      send({.mid = Mid::data}, std::exchange(filling_, {}));
    }
  }
  if (output_ == Output::ending && unsent() == 0 && can_send(Need::control)) {
    send({.mid = Mid::disconnect});
    output_ = Output::ended;
    end_sequence_ = credits_.last_sent();
  }
  if ((owes_update_ || credits_.update_is_due()) && can_send(Need::update)) {
    send({.mid = Mid::data});
  }
}

void Stream::send(const Message& message) {
  Buffer buffer = *send_buffers_.take();
  check(buffer.resize(headers_size(message.mid)));
  check(buffer.append(message.payload));
  send(message, std::move(buffer));
}

void Stream::send(Message message, Buffer buffer) {
  message.flow = credits_.on_send();
  owes_update_ = false;
  ++in_flight_;
  encode_headers(message, buffer.bytes());
  const Result<Ticket> sent = link_.send(std::move(buffer));
  // A connection that is ending may still deliver messages, and then gives its own reason.
  if (!sent && sent.error().code != ENOTCONN) check(sent.status());
}

}  // namespace weft::sdp
