#include "transport/iwarp/endpoint.hpp"

#include "inspect/explain.hpp"

namespace weft::transport::iwarp {
namespace {

// The bytes that one call reads before others get a turn.
constexpr std::size_t turn_bytes = 1 << 20;
constexpr std::uint32_t smallest_frame_size = 128;

/// Adapters in hardware always use the CRC, and want each frame within one packet.
std::uint32_t frame_size_for(const Stream& stream, const Terms& terms) {
  if (!terms.crc) return wire::largest_frame;
  return std::clamp(stream.segment_size(), smallest_frame_size, wire::largest_frame);
}

ibv_event_type event_for(wire::TerminateCode code) {
  if (wire::is_about_access(code)) return IBV_EVENT_QP_ACCESS_ERR;
  return wire::is_about_request(code) ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_FATAL;
}

}  // namespace

Endpoint::Endpoint(verbs::QueuePair& qp, std::unique_ptr<Stream> stream, const Terms& terms,
                   Workspace& workspace, Owner& owner)
    : qp_(qp),
      stream_(std::move(stream)),
      workspace_(workspace),
      owner_(owner),
      crc_(terms.crc),
      awaits_first_frame_(!terms.initiator),
      sender_(qp, terms, frame_size_for(*stream_, terms)),
      placer_(qp, sender_, terms),
      deframer_(placer_, terms.crc) {
  stream_->serve(*this);
}

void Endpoint::stop_waiting() {
  awaits_first_frame_ = false;
  write_frames();
}

void Endpoint::on_silence() {
  sender_.add_empty_write();
  write_frames();
}

void Endpoint::transmit() {
  if (awaits_turn_ || deferred_ || !open_) return;
  deferred_ = stream_->defer();
  if (!deferred_) write_frames();
}

void Endpoint::on_turn_to_write() {
  awaits_turn_ = false;
  write_frames();
}

void Endpoint::write_frames() {
  deferred_ = false;
  if (awaits_turn_ || awaits_first_frame_ || !open_ || !write_rest_of_frame()) return;
  Batch& batch = workspace_.batch;
  for (std::size_t written = 0; sender_.has_work(); written += batch.size()) {
    // Writing on until the stream is full would cut a frame, whose rest must then be copied.
    if (written >= Batch::most_bytes) {
      awaits_turn_ = true;
      return stream_->await_room();
    }
    batch.start(crc_);
    if (const std::optional<Fault> fault = sender_.fill(batch, workspace_.trail))
      return terminate(*fault);
    if (batch.frames() == 0 || !write_batch()) return;
  }
}

// These two give false if the stream did not take everything.

bool Endpoint::write_rest_of_frame() {
  if (rest_of_frame_.empty()) return true;
  const iovec rest{rest_of_frame_.data(), rest_of_frame_.size()};
  const Result<std::size_t> count = stream_->write({&rest, 1});
  if (count && *count == rest.iov_len) {
    rest_of_frame_ = std::vector<std::byte>();
    sender_.release(sender_.position());
    return true;
  }
  if (count) rest_of_frame_.erase(rest_of_frame_.begin(), rest_of_frame_.begin() + *count);
  on_write_error(count ? Errno{EAGAIN} : count.error());
  return false;
}

bool Endpoint::write_batch() {
  const Batch& batch = workspace_.batch;
  const Result<std::size_t> count = stream_->write(batch.pieces());
  if (!count) {
    on_write_error(count.error());
    return false;
  }
  const bool all = *count == batch.size();
  const std::size_t whole = all ? batch.frames() : batch.frames_within(*count);
  if (!all) rest_of_frame_ = batch.rest_of_frame(*count);
  const std::size_t begun = whole + (rest_of_frame_.empty() ? 0 : 1);
  qp_.counters().count_sent(*count + rest_of_frame_.size(), begun);
  if (begun != 0) sender_.commit(workspace_.trail[begun - 1]);
  if (whole != 0) sender_.release(workspace_.trail[whole - 1]);
  if (!all) on_write_error(Errno{EAGAIN});
  return all;
}

void Endpoint::on_write_error(Errno error) {
  awaits_turn_ = true;
  if (error.value == EAGAIN) return stream_->await_room();
  // What the peer sent before it left, a Terminate above all, is still to be read.
  if (error.value == EPIPE || error.value == ECONNRESET) return;
  hang_up({});
  qp_.fail(IBV_EVENT_QP_FATAL, error.value == EFAULT
                                   ? "a page of registered memory is not mapped"
                                   : "its TCP connection failed: " + errno_text(error.value));
}

Stream::Intake Endpoint::on_readable() {
  std::size_t total = 0;
  for (bool drained = false; open_ && !drained && total < turn_bytes;) {
    const Result<std::size_t> count = read_once(drained);
    if (!count) {
      on_read_error(count.error());
      return Stream::Intake::messages;
    }
    total += *count;
  }
  if (total == 0) return Stream::Intake::nothing;
  if (awaits_first_frame_ && open_ && placer_.has_had_a_frame()) {
    awaits_first_frame_ = false;
    owner_.on_first_frame();
  }
  if (sender_.has_work()) write_frames();
  return placer_.take_one_sided() ? Stream::Intake::one_sided : Stream::Intake::messages;
}

// The kernel cannot be left to place a payload: it cuts the stream at any byte, and so tears words.
Result<std::size_t> Endpoint::read_once(bool& drained) {
  const iovec room{workspace_.input.data(), workspace_.input.size()};
  WEFT_TRY(count, stream_->read({&room, 1}));
  drained = count < room.iov_len;
  if (!deframer_.feed({workspace_.input.data(), count})) {
    if (awaits_first_frame_) owner_.on_first_frame();
    terminate(placer_.take_fault());
  }
  return count;
}

void Endpoint::on_read_error(Errno error) {
  const bool interrupted = sending() || !deframer_.between_frames();
  hang_up({});
  if (error != Stream::end_of_stream && error.value != ECONNRESET && error.value != EPIPE)
    return qp_.fail(IBV_EVENT_QP_FATAL, "its TCP connection failed: " + errno_text(error.value));
  if (interrupted) {
    inspect::explain("QP {:#x} is flushed: the peer {} the connection while data was under way",
                     qp_.number().value, error == Stream::end_of_stream ? "closed" : "reset");
  }
  close();
}

void Endpoint::terminate(const Fault& fault) {
  const wire::TerminateCode code = fault.message.code;
  hang_up(fault.from_peer ? std::vector<std::byte>() : wire::encode_frame(fault.message, crc_));
  const std::string cause =
      fault.from_peer ? fault.cause
                      : text("{}; the peer gets Terminate {}", fault.cause, wire::digits_of(code));
  switch (fault.victim) {
    case Fault::Victim::oldest_send:
      return qp_.fail_send(fault.status, cause);
    case Fault::Victim::held_receive:
      return qp_.fail_receive(fault.status, cause);
    case Fault::Victim::queue_pair:
      return qp_.fail(event_for(code), cause);
  }
}

void Endpoint::close() { (void)qp_.modify({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE); }

// TCP does not say whether the peer is slow or stopped.
Duration Endpoint::patience() {
  return open_ && !awaits_first_frame_ ? std::chrono::milliseconds{100} : Duration{};
}

void Endpoint::stop() {
  // Hardware would have sent these already.
  if (deferred_) write_frames();
  hang_up({});
}

void Endpoint::hang_up(const std::vector<std::byte>& last_words) {
  if (!std::exchange(open_, false)) return;
  rest_of_frame_.insert(rest_of_frame_.end(), last_words.begin(), last_words.end());
  stream_->close(std::exchange(rest_of_frame_, {}));
  owner_.on_closed();
}

}  // namespace weft::transport::iwarp
