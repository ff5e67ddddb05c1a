// The sending end of a channel to this host, as the short path writes to it.
//
// A request that goes this way gets no ACK. Its reader executes it and moves on, and the ring's
// `consumed` word then stands for the ACK. A reader that does anything else with it, be that a NAK
// or a drop, first marks the frame as declined.
#pragma once

#include <memory>

#include "base/ring.hpp"
#include "base/task.hpp"
#include "wire/run.hpp"

namespace weft::transport {

/// Who is looking at an engine's incoming traffic.
enum class Attention : std::uint32_t {
  cold,     // of one channel: nobody reads it unless the sender flags it
  asleep,   // nobody: a sender must ring
  polling,  // the program, as far as anyone knows
  serving,  // the progress thread, which is spinning
  alerted,  // of one channel: its sender has rung, and the progress thread is on its way
};

/// What the reader of a channel tells its sender. Every word may hold anything.
struct ReaderSigns {
  /// The sender only turns it to alerted, when it rings.
  std::atomic<Attention> attention;
  /// The progress thread took the last requests, so the program is not to be relied on.
  std::atomic<std::uint32_t> unattended;
};

// A frame starts with as much of wire::Run as its operation needs.
inline constexpr std::uint32_t short_header = offsetof(wire::Run, reth);
inline constexpr std::uint32_t header_with_reth = offsetof(wire::Run, operand);
static_assert(header_with_reth == 48, "an 8-byte WRITE fits one cache line with its stamp");

/// A frame ends with its payload. A long one starts on a cache line, which makes its copies
/// quicker.
constexpr std::uint32_t payload_offset(std::uint32_t header, std::uint32_t length) {
  constexpr std::uint32_t shortest_aligned = 1024;
  return length < shortest_aligned ? header : std::max(header, Ring::cell_size - Ring::stamp_size);
}
/// Empty unless the frame has room for that many bytes behind its header.
inline std::span<const std::byte> payload_of(std::span<const std::byte> frame, std::uint32_t header,
                                             std::uint32_t length) {
  if (std::size_t{header} + length > frame.size()) return {};
  return frame.last(length);
}

/// The syndrome of a request on the short path, whose `msn` is then its sender's QP number.
inline constexpr wire::Syndrome wants_receipt{0xFF};

/// As a node, it is on the list `watched` while a WRITE, READ or atomic may lie unread in it.
class Lane : public ListNode {
 public:
  /// Stands for the ACK of one request, once the reader has passed its frame.
  struct Receipt {
    std::uint32_t position;
    wire::Qpn sender;  // none, if the frame was declined
    wire::Psn end;
  };

  Lane(Ring& requests, Ring& responses, ReaderSigns& signs, List<Lane>& watched);

  RingWriter& requests() { return requests_; }
  RingWriter& responses() { return responses_; }
  /// Changes with every frame.
  std::uint32_t frames_position() const { return requests_.position() + responses_.position(); }
  Attention attention() const { return signs_.attention.load(std::memory_order_relaxed); }
  bool is_unattended() const { return signs_.unattended.load(std::memory_order_relaxed) != 0; }
  /// False if no short WRITE or READ would go by lease now.
  bool may_prefer_lease() const {
    return has_shared_pages || (is_unattended() && attention() != Attention::serving);
  }

  // No fence orders these loads after the frame. A reader that falls asleep in between looks again
  // shortly afterwards.
  /// There is something that the reader's program will poll for in the end.
  void announce() {
    if (attention() <= Attention::asleep) [[unlikely]] {
      alert(false);
    }
  }
  /// There is a request of which it may never know.
  void announce_one_sided() {
    one_sided_end_ = requests_.position();
    watched_.add(*this);
    const bool urgent = is_unattended();
    if (attention() <= (urgent ? Attention::polling : Attention::asleep)) [[unlikely]] {
      alert(urgent);
    }
  }

  bool has_room_for_receipt() const { return end_ - oldest_ != most_receipts; }
  /// For the request that is about to be published.
  void expect_receipt(wire::Qpn sender, wire::Psn end) {
    receipts_[end_++ % most_receipts] = {requests_.position(), sender, end};
    ++unanswered_;
  }
  /// How many have been expected since the last call.
  std::uint32_t count_unanswered() { return std::exchange(unanswered_, 0); }
  /// Whether take_receipts() would find any.
  bool has_receipts() {
    return oldest_ != end_ && requests_.passed(receipts_[oldest_ % most_receipts].position + 1);
  }
  /// Gives `visit` those that has_receipts() saw: of several in a row for one sender, only the
  /// last, with their count. `visit` may send.
  template <class Visit>
  void take_receipts(Visit visit);

  void prefetch() const {
    requests_.prefetch();
    __builtin_prefetch(&signs_);
    __builtin_prefetch(&receipts_[oldest_ % most_receipts]);
  }

  /// The reader's process has passed us pages to map.
  bool has_shared_pages = false;

 protected:
  ~Lane() = default;

  /// For a channel that is cold, or a reader that is asleep, or with `urgent` one that only polls.
  virtual void alert(bool urgent) = 0;
  bool one_sided_is_read() { return requests_.passed(one_sided_end_); }

 private:
  static constexpr std::uint32_t most_receipts = Ring::cell_count;

  void strike_declined(std::uint32_t from, std::uint32_t to);

  ReaderSigns& signs_;
  std::uint32_t oldest_ = 0;
  std::uint32_t end_ = 0;
  std::uint32_t unanswered_ = 0;
  /// Not initialised, so that only the pages that are used cost memory.
  std::unique_ptr<Receipt[]> receipts_;
  RingWriter requests_;
  std::uint32_t one_sided_end_ = 0;  // just past the newest WRITE, READ or atomic
  List<Lane>& watched_;
  RingWriter responses_;
};

template <class Visit>
void Lane::take_receipts(Visit visit) {
  const std::uint32_t passed = requests_.consumed();
  const Receipt* const receipts = receipts_.get();
  const auto is_due = [&](const Receipt& receipt) {
    return static_cast<std::int32_t>(passed - receipt.position) > 0;
  };
  while (oldest_ != end_ && is_due(receipts[oldest_ % most_receipts])) {
    const wire::Qpn sender = receipts[oldest_ % most_receipts].sender;
    std::uint32_t next = oldest_ + 1;
    for (; next != end_; ++next) {
      const Receipt& receipt = receipts[next % most_receipts];
      if (receipt.sender != sender || !is_due(receipt)) break;
    }
    const std::uint32_t count = next - oldest_;
    const wire::Psn end = receipts[(next - 1) % most_receipts].end;
    // Starting over keeps a lightly used list within a few cache lines.
    if (next == end_) next = end_ = 0;
    oldest_ = next;
    if (sender != wire::Qpn{}) visit(sender, end, count);
  }
}

}  // namespace weft::transport
