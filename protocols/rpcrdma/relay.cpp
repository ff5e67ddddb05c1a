#include "protocols/rpcrdma/relay.hpp"

#include "protocols/rpcrdma/client.hpp"
#include "protocols/rpcrdma/nfs.hpp"
#include "protocols/rpcrdma/server.hpp"

namespace weft::rpcrdma {
namespace {

/// So that no client keeps the loop from the others.
constexpr int steps_per_turn = 128;
constexpr Error closed_by_peer{"TCP", ECONNRESET, "the peer closed the connection"};

}  // namespace

Options Relay::endpoint_options() {
  return {.binding = &nfs_binding,
          .on_notice = [this](const std::string& text) { log(text); },
          .source = route().source};
}

Status Relay::adopt(std::unique_ptr<Endpoint> endpoint) {
  endpoint_ = std::move(endpoint);
  return watch_.start(endpoint_->fd());
}

Status Relay::start(bridge::Descriptor client) {
  has_tcp_client_ = true;
  WEFT_TRY(endpoint, Client::create(server(), endpoint_options()));
  WEFT_CHECK(adopt(std::move(endpoint)));
  return socket_.adopt(std::move(client));
}

Status Relay::start(Request client) {
  WEFT_TRY(endpoint, Server::create(std::move(client), endpoint_options()));
  WEFT_CHECK(adopt(std::move(endpoint)));
  return socket_.connect(server(), route().source);
}

void Relay::on_completions() {
  if (has_ended()) return;
  if (const Status status = endpoint_->dispatch(); !status) return end_for(false, status.error());
  pump();
}

void Relay::pump() {
  if (has_ended()) return;
  if (const Status status = read_records(); !status) return end_for(true, status.error());
  // The RDMA server hears of a client at its first message. An RDMA client is accepted once the TCP
  // server has answered, and otherwise rejected.
  const bool is_due = has_tcp_client_ ? has_submitted_ : socket_.is_connected();
  if (is_due && !std::exchange(has_started_, true)) {
    if (const Status status = endpoint_->start(); !status) return end_for(false, status.error());
  }
  if (const Status status = write_records(); !status) return end_for(false, status.error());
  if (!socket_.status()) end_for(true, socket_.status().error());
}

void Relay::probe() {
  if (has_ended()) return;
  if (const Status status = endpoint_->probe(); !status) end_for(false, status.error());
}

Status Relay::read_records() {
  for (int step = 0; step < steps_per_turn; ++step) {
    WEFT_TRY(need, reader_.advance(socket_));
    if (need == RecordReader::Need::bytes) {
      if (!socket_.input_ended()) return {};
      return socket_.status() ? fail(closed_by_peer) : socket_.status();
    }
    if (need == RecordReader::Need::memory) {
      Result<Buffer> buffer = endpoint_->allocate(reader_.memory_wanted());
      lacks_memory_ = !buffer;
      if (!buffer) return buffer.error().code == EAGAIN ? Status() : buffer.status();
      arriving_ = std::move(*buffer);
      reader_.give(arriving_.bytes());
    } else if (need == RecordReader::Need::nothing) {
      WEFT_CHECK(arriving_.resize(reader_.finish()));
      WEFT_CHECK(endpoint_->submit(std::move(arriving_)));
      has_submitted_ = true;
      prober_.note_activity();
    }
  }
  next_turn_.start_now();
  return {};
}

Status Relay::write_records() {
  for (;;) {
    while (std::optional<Slice> message = endpoint_->next_message()) {
      leaving_.push_back({mark_for(message->size()), std::move(*message)});
    }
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
    // A call that was refused just now has freed its memory, and no completion will say so.
    if (lacks_memory_) next_turn_.start_now();
  }
}

void Relay::end_for(bool caused_by_tcp, const Error& error) {
  if (caused_by_tcp != has_tcp_client_)
    return end("server " + server().to_string() + ": " + error.message());
  const bool has_left = error.code == ECONNRESET || error.code == EPIPE;
  end(has_left ? std::string() : error.message());
}

}  // namespace weft::rpcrdma
