// The calls that block. Only these can do without a copy, because only they hold the caller's
// memory for as long as the transfer takes.
#include <algorithm>
#include <array>

#include "protocols/copy.hpp"
#include "weft/sdp/stream.hpp"

namespace weft::sdp {
namespace {

/// Below this, copying is cheaper than registering the reader's memory.
constexpr std::size_t smallest_read = 32 << 10;
/// On one host, the first READ with a key needs the other process, and earns the right to copy
/// straight from its memory. So that one is short.
constexpr std::size_t first_read = 1024;
constexpr std::size_t largest_offer = 1 << 30;
/// A SrcAvail must carry the first of its bytes. A cache line of them keeps the rest aligned.
constexpr std::size_t offer_payload = 64;

}  // namespace

template <class Condition>
Status Stream::wait_until(Condition condition, Deadline deadline) {
  while (!condition()) {
    WEFT_CHECK(status_);
    if (closed_) return fail("SDP", EPIPE, "the stream is closed");
    push_ = unsent() != 0;
    transmit();
    if (closed_ || condition()) continue;
    std::array<Completion, 4> batch;
    const Result<std::size_t> count = link_.completions().wait(batch, deadline);
    check(count.status());
    if (!count) continue;
    for (Completion& done : std::span(batch).first(*count)) handle(done);
    transmit();
    // A peer that keeps sending must not keep the deadline away.
    if (!condition() && deadline.has_passed()) return fail("SDP", ETIMEDOUT, "the deadline passed");
  }
  return {};
}

/// The peer's `write` waits until its offer is answered, and may be what this side is waiting for.
template <class Condition>
Status Stream::wait_while_not_reading(Condition condition, Deadline deadline) {
  const auto holds_or_decline = [&] {
    if (condition()) return true;
    decline_offer();
    return false;
  };
  return wait_until(holds_or_decline, deadline);
}

Status Stream::wait_until_established(Deadline deadline) {
  return wait_until([this] { return established_ && message_size_ != 0; }, deadline);
}

Result<std::size_t> Stream::read(std::span<std::byte> into, Deadline deadline) {
  std::size_t count = 0;
  while (count == 0 && !into.empty() && !at_end()) {
    WEFT_CHECK(wait_until([this] { return !unread_.empty() || offer_.size() != 0 || peer_ended_; },
                          deadline));
    count = copy_out(into);
    if (offer_.size() == 0 || count == into.size()) continue;
    if (into.size() < std::min<std::size_t>(smallest_read, offer_.size())) {
      decline_offer();
    } else {
      count += read_offer(into.subspan(count), deadline);
    }
    transmit();
  }
  return count;
}

std::size_t Stream::copy_out(std::span<std::byte> into) {
  std::size_t total = 0;
  while (total < into.size() && !unread_.empty()) {
    const std::size_t count = std::min(peek().size(), into.size() - total);
    copy_payload(peek().first(count), into.data() + total);
    consume(count);
    total += count;
  }
  return total;
}

/// Gives 0 if the offer was declined instead, or the stream failed.
std::size_t Stream::read_offer(std::span<std::byte> into, Deadline deadline) {
  const std::size_t count = std::min<std::size_t>(into.size(), offer_.size());
  const Result<Region> sink = link_.domain().borrow(into.first(count));
  if (!sink || link_.read_depths().outgoing == 0) {
    decline_offer();
    return 0;
  }
  // A READ cannot be called off, so a short deadline would cost the whole stream.
  deadline = std::max(deadline.when(), Deadline(options_.timeout).when());
  std::size_t done = 0;
  while (done < count) {
    const std::size_t part = read_from_offer_ == 0 ? std::min(count, first_read) : count - done;
    if (!fetch(*sink->slice(done, part), deadline)) return done;
    done += part;
  }
  // The writer is waiting for the answer, and the caller may not be back soon.
  check(wait_until([this] { return offer_.size() != 0 || read_from_offer_ == 0; }, deadline));
  return count;
}

/// Fills `sink` from the start of the offer, or else the stream has ended.
bool Stream::fetch(const Slice& sink, Deadline deadline) {
  const RemoteSlice source = offer_;
  const Result<Ticket> posted = link_.read(sink, *source.slice(0, sink.size()));
  // A connection that is ending gives its own reason.
  if (!posted && posted.error().code != ENOTCONN) check(posted.status());
  reading_ = true;
  check(wait_until([this] { return !reading_; }, deadline));
  if (closed_) return false;
  offer_ = *source.slice(sink.size(), source.size() - sink.size());
  read_from_offer_ += sink.size();
  return true;
}

Status Stream::write(Bytes bytes, Deadline deadline) {
  WEFT_CHECK(status_);
  if (output_ != Output::open) return fail("SDP", EPIPE, "the stream was shut down for writing");
  check(write_all(bytes, deadline));
  return status_;
}

Status Stream::write_all(Bytes bytes, Deadline deadline) {
  const bool may_be_held = options_.coalesce && bytes.size() < small_write;
  while (bytes.size() >= options_.zero_copy_threshold && bytes.size() > offer_payload) {
    const Bytes part = bytes.first(std::min(bytes.size(), largest_offer));
    WEFT_TRY(taken, lend(part, deadline));
    bytes = bytes.subspan(taken);
    if (taken < part.size()) break;
  }
  while (!bytes.empty()) {
    WEFT_CHECK(wait_while_not_reading([this] { return !reserve().empty(); }, deadline));
    const std::span<std::byte> room = reserve();
    const std::size_t count = std::min(room.size(), bytes.size());
    copy_payload(bytes.first(count), room.data());
    commit(count);
    bytes = bytes.subspan(count);
  }
  if (!may_be_held) return wait_while_not_reading([this] { return unsent() == 0; }, deadline);
  if (unsent() == 0) return {};
  // The message that these bytes wait behind may have completed long ago.
  WEFT_CHECK(link_.completions().poll_each([this](Completion& done) { handle(done); }));
  transmit();
  return {};
}

/// Says how many of the bytes the peer has. It is 0 for memory that cannot be registered.
Result<std::size_t> Stream::lend(Bytes bytes, Deadline deadline) {
  WEFT_CHECK(wait_while_not_reading(
      [this] { return unsent() == 0 && can_send(Need::data) && can_send(Need::control); },
      deadline));
  const Result<Region> region = link_.domain().borrow_read_only(bytes);
  if (!region) return 0;
  const Result<Exposure> exposure = link_.expose(region->slice(), Access::read);
  if (!exposure) return 0;
  lent_ = bytes.size() - offer_payload;
  lending_ = true;
  send({.mid = Mid::source_available,
        .length = static_cast<std::uint32_t>(bytes.size()),
        .key = exposure->remote().key().value,
        .address = exposure->remote().address(),
        .payload = bytes.first(offer_payload)});
  // After a failure, this disconnects before the key is revoked.
  check(wait_while_not_reading([this] { return !lending_; }, deadline));
  WEFT_CHECK(status_);
  return bytes.size() - lent_;
}

Status Stream::flush(Deadline deadline) {
  return wait_while_not_reading([this] { return status_ && is_flushed(); }, deadline);
}

Status Stream::close(Deadline deadline) {
  shutdown();
  const auto drain = [this] {
    while (!unread_.empty()) consume(peek().size());
    return closed_;
  };
  check(wait_while_not_reading(drain, deadline));
  // After a failure the connection may still be on its way down.
  (void)link_.close(deadline);
  return status_;
}

}  // namespace weft::sdp
