#include "protocols/rpcrdma/record_relay.hpp"

#include "protocols/copy.hpp"
#include "protocols/rpcrdma/nfs.hpp"

namespace weft::rpcrdma {
namespace {

/// So that no client keeps the loop from the others.
constexpr int steps_per_turn = 128;
constexpr Error closed_by_peer{"TCP", ECONNRESET, "the peer closed the connection"};

}  // namespace

Options RecordRelay::endpoint_options() {
  return {.binding = &nfs_binding, .on_notice = [this](const std::string& text) { log(text); }};
}

Status RecordRelay::adopt(std::unique_ptr<Endpoint> endpoint) {
  endpoint_ = std::move(endpoint);
  return watch_.start(endpoint_->fd());
}

void RecordRelay::on_completions() {
  if (has_ended()) return;
  if (const Status status = endpoint_->dispatch(); !status) return on_link_failure(status.error());
  pump();
}

void RecordRelay::pump() {
  if (has_ended()) return;
  if (const Status status = read_records(); !status) return on_socket_failure(status.error());
  if (endpoint_ && !has_started_ && is_due()) {
    has_started_ = true;
    if (const Status status = endpoint_->start(); !status) return on_link_failure(status.error());
  }
  if (endpoint_) {
    if (const Status status = queue_records(); !status) return on_socket_failure(status.error());
    if (const Status status = write_records(); !status) return on_link_failure(status.error());
  }
  if (!socket_.status()) return on_socket_failure(socket_.status().error());
  on_idle();
}

void RecordRelay::probe() {
  if (has_ended() || !endpoint_) return;
  if (const Status status = endpoint_->probe(); !status) on_link_failure(status.error());
}

Status RecordRelay::read_records() {
  for (int step = 0; step < steps_per_turn; ++step) {
    WEFT_TRY(need, reader_.advance(socket_));
    if (need == RecordReader::Need::bytes) {
      if (!socket_.input_ended()) return {};
      return socket_.status() ? fail(closed_by_peer) : socket_.status();
    }
    if (need == RecordReader::Need::memory) {
      const Status found = find_memory();
      lacks_memory_ = !found;
      if (!found) return found.error().code == EAGAIN ? Status() : found;
    } else if (need == RecordReader::Need::nothing) {
      WEFT_CHECK(take_record());
    }
  }
  next_turn_.start_now();
  return {};
}

Status RecordRelay::find_memory() {
  if (!endpoint_) {
    discarded_.resize(reader_.memory_wanted());
    reader_.give(discarded_);
    return {};
  }
  WEFT_TRY(buffer, endpoint_->allocate(reader_.memory_wanted()));
  arriving_ = std::move(buffer);
  reader_.give(arriving_.bytes());
  return {};
}

Status RecordRelay::take_record() {
  const std::size_t size = reader_.finish();
  if (!endpoint_) {
    on_record(Bytes(discarded_).first(size));
    return {};
  }
  WEFT_CHECK(arriving_.resize(size));
  on_record(arriving_.bytes());
  prober_.note_activity();
  return endpoint_->submit(std::move(arriving_));
}

Status RecordRelay::queue_records() {
  while (held_ || (held_ = endpoint_->next_message())) {
    WEFT_TRY(is_admitted, admit(held_->bytes()));
    if (!is_admitted) break;
    leaving_.push_back({mark_for(held_->size()), std::move(*held_)});
    held_.reset();
  }
  return {};
}

Status RecordRelay::write_records() {
  for (;;) {
    std::array<Bytes, 64> parts;
    std::size_t count = 0;
    std::size_t skipped = written_;
    for (auto record = leaving_.begin(); record != leaving_.end() && count < parts.size();
         ++record) {
      for (const Bytes part : {Bytes(record->mark), Bytes(record->message.bytes())}) {
        parts[count] = part.subspan(std::min(skipped, part.size()));
        skipped -= part.size() - parts[count++].size();
      }
    }
    const std::size_t written = socket_.write_some(std::span(parts).first(count));
    if (written == 0) return {};
    written_ += written;
    while (!leaving_.empty() && written_ >= word_size + leaving_.front().message.size()) {
      written_ -= word_size + leaving_.front().message.size();
      leaving_.pop_front();
    }
    WEFT_CHECK(endpoint_->resume());
    // Memory is free now, for a record or for a message, and no completion will say so.
    if (lacks_memory_ || endpoint_->has_message()) next_turn_.start_now();
  }
}

void RecordRelay::close_socket() {
  socket_.reset();
  reader_ = RecordReader(Options().largest_message);
  arriving_ = {};
  leaving_.clear();
  written_ = 0;
}

std::vector<std::uint32_t> RecordRelay::drop_link() {
  std::vector<std::uint32_t> unwritten;
  for (const Record& record : std::exchange(leaving_, {})) {
    const Result<Envelope> envelope = parse_envelope(record.message.bytes());
    if (envelope && envelope->direction == Direction::call) unwritten.push_back(envelope->xid);
  }
  held_.reset();
  if (arriving_) {
    discarded_.resize(arriving_.size());
    copy_payload(arriving_.bytes(), discarded_.data());
    reader_.give(discarded_);
    arriving_ = {};
  }
  watch_.stop();
  endpoint_.reset();
  next_turn_.start_now();
  return unwritten;
}

std::string RecordRelay::about_client(const Error& error) {
  return error.code == ECONNRESET || error.code == EPIPE ? std::string() : error.message();
}

std::string RecordRelay::about_server(const Error& error) const {
  return "server " + server().to_string() + ": " + error.message();
}

}  // namespace weft::rpcrdma
