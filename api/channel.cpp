// The channel's protocol. All numbers are big-endian.
//
// Private data, both ways: "WCH1", message_size:4, window:4.
// Each SEND: the message, if any, then kind:2 credits:2. As a trailer it leaves the message
// aligned.
//
// The side that connects starts with the other's window as its credits. The side that accepts gets
// its own from the first SEND, because on iWARP it must not send before that.
#include "weft/channel.hpp"

#include <algorithm>

#include "queue_pair_state.hpp"
#include "weft/plumbing/byte_order.hpp"

namespace weft::inline v1 {
namespace detail {
namespace {

using plumbing::load;
using plumbing::pack;

constexpr std::uint32_t channel_magic = 0x5743'4831;
constexpr std::uint32_t widest_window = 4096;
constexpr std::size_t trailer_size = 4;
enum class Kind : std::uint16_t { message, credits };

/// Receives for SENDs that carry only credits, which cost none. Such a SEND grants half a window,
/// so two can be unread, or goes to a peer that has used all earlier grants, which makes three.
constexpr std::uint32_t spare_receives = 3;

constexpr Error not_a_channel{"Channel", EPROTO, "the peer is not a Channel"};
constexpr Error broken_rules{"Channel", EPROTO, "the peer broke the rules of flow control"};

struct Terms {
  std::uint32_t message_size;
  std::uint32_t window;

  bool are_valid() const {
    return message_size != 0 && message_size <= Gather::longest_message / 2 && window != 0 &&
           window <= widest_window;
  }
};

Result<Terms> terms_in(std::span<const std::byte> data) {
  if (data.size() < 12 || load<std::uint32_t>(data, 0) != channel_magic) return fail(not_a_channel);
  const Terms terms{load<std::uint32_t>(data, 4), load<std::uint32_t>(data, 8)};
  if (!terms.are_valid()) return fail(not_a_channel);
  return terms;
}

/// Calls `open` with the options of the channel's connection.
template <class Open>
Result<Connection> open_connection(const ChannelOptions& options, Open open) {
  if (!Terms{options.message_size, options.window}.are_valid()) {
    return fail("Channel", EINVAL, "message_size is not 1 to 2^30, or window not 1 to 4096");
  }
  const auto greeting = pack(channel_magic, options.message_size, options.window);
  const std::uint32_t depth = options.window + spare_receives;
  return open(ConnectionOptions{.timeout = options.timeout,
                                .private_data = greeting,
                                .domain = options.domain,
                                .queues = {.send_depth = depth, .receive_depth = depth},
                                .receive_size = options.message_size + trailer_size,
                                .rnr_retry_count = 0});
}

}  // namespace

class ChannelState {
 public:
  static Result<Channel> make(Connection link, const ChannelOptions& own, Terms peer,
                              bool connecting) {
    const std::uint32_t size = std::min(own.message_size, peer.message_size);
    WEFT_TRY(copies, link.domain().create_pool(own.window, size));
    WEFT_TRY(trailers, link.domain().create_pool(own.window + spare_receives, trailer_size));
    auto state = std::make_shared<ChannelState>(std::move(link), std::move(copies),
                                                std::move(trailers), own.window, peer.window);
    if (connecting) {
      state->credits_ = peer.window;
    } else {
      state->granted_ = own.window;
    }
    state->absorb();
    return Channel(std::move(state));
  }

  ChannelState(Connection connection, Pool copies, Pool trailers, std::uint32_t window,
               std::uint32_t peer_window)
      : link(std::move(connection)),
        queue_(Internals::state(link.completions())),
        copies_(std::move(copies)),
        trailers_(std::move(trailers)),
        inbox_(window),
        peer_window_(peer_window) {}

  std::size_t message_size() const { return copies_.buffer_size(); }

  Status try_send(Buffer&& message) {
    WEFT_CHECK(check_sendable(message.size()));
    WEFT_CHECK(transmit(Kind::message, &message));
    --credits_;
    return {};
  }

  Status try_send(std::span<const std::byte> message) {
    WEFT_CHECK(check_sendable(message.size()));
    WEFT_TRY(copy, copies_.take());
    WEFT_CHECK(copy.assign(message));
    return try_send(std::move(copy));
  }

  Result<Buffer> take_message() {
    if (waiting_ == 0) return ended_ ? fail(*ended_) : fail("receive", EAGAIN, "no message");
    --waiting_;
    return std::move(inbox_[std::exchange(oldest_, (oldest_ + 1) % inbox_.size())]);
  }

  Result<Buffer> try_receive() {
    if (waiting_ == 0) {
      WEFT_CHECK(link.completions().dispatch([&](Completion& each) { note(each); }));
    }
    return_credits();
    return take_message();
  }

  /// Repeats `attempt` for as long as it gives EAGAIN.
  template <class Attempt>
  auto persist(const char* call, Deadline deadline, Attempt attempt) -> decltype(attempt()) {
    std::optional<decltype(attempt())> outcome;
    const auto is_settled = [&] {
      return outcome && (*outcome || outcome->error().code != EAGAIN);
    };
    const auto try_again = [&] {
      if (is_settled()) return true;
      absorb();
      outcome = attempt();
      // Posting may have polled, and what it found would not end a sleep.
      while (!is_settled() && !queue_.ready.empty()) {
        absorb();
        outcome = attempt();
      }
      return is_settled();
    };
    const bool settled = queue_.wait_until(try_again, deadline);
    queue_.keep_readable();
    if (settled && outcome) return std::move(*outcome);
    WEFT_CHECK(queue_.health);
    return fail(call, ETIMEDOUT, "the deadline passed");
  }

  Connection link;

 private:
  Status check_sendable(std::size_t size) const {
    if (size > message_size()) return fail("send", EMSGSIZE, "longer than message_size()");
    if (ended_) return fail(*ended_);
    // A connection that is closing will soon say why.
    if (credits_ == 0 || !is_open()) return fail("send", EAGAIN, "the peer has granted no credit");
    return {};
  }

  bool is_open() const { return Internals::state(link).can_send; }

  /// Posted receives for which the peer has no credit yet.
  std::uint32_t ungranted() const {
    const std::size_t promised = granted_ + spare_receives;
    return link.posted_receives() > promised ? link.posted_receives() - promised : 0;
  }

  Status transmit(Kind kind, Buffer* message) {
    WEFT_TRY(trailer, trailers_.take());
    const auto grant = static_cast<std::uint16_t>(ungranted());
    WEFT_CHECK(trailer.assign(pack(static_cast<std::uint16_t>(kind), grant)));
    const Slice tail = trailer.slice();
    WEFT_CHECK(link.send(message != nullptr ? Source(std::move(*message), tail) : Source(tail),
                         {.silent = true}));
    granted_ += grant;
    return {};
  }

  void note(Completion& completion) {
    if (completion.operation() == Operation::closed && !ended_) ended_ = completion.error();
    if (completion.operation() != Operation::receive || !completion || ended_) return;
    Buffer& buffer = completion.buffer();
    if (buffer.size() < trailer_size) return end(broken_rules);
    const std::size_t size = buffer.size() - trailer_size;
    const auto kind = static_cast<Kind>(load<std::uint16_t>(buffer.bytes(), size));
    credits_ += load<std::uint16_t>(buffer.bytes(), size + 2);
    if (credits_ > peer_window_) return end(broken_rules);
    if (kind == Kind::credits && size == 0) return;
    if (kind != Kind::message || granted_ == 0 || waiting_ == inbox_.size()) {
      return end(broken_rules);
    }
    --granted_;
    Internals::set_size(buffer, size);
    inbox_[(oldest_ + waiting_++) % inbox_.size()] = std::move(buffer);
  }

  void end(const Error& error) {
    ended_ = error;
    link.disconnect();
  }

  /// Receives are posted again before any credit that they brought is spent.
  void return_credits() {
    if (!is_open()) return;
    if (const auto posted = link.replenish(); !posted) return end(posted.error());
    const std::uint32_t owed = ungranted();
    if (owed == 0 || (granted_ != 0 && 2 * owed < inbox_.size())) return;
    // With a full queue a completion follows, and this is tried again.
    const Status sent = transmit(Kind::credits, nullptr);
    if (!sent && sent.error().code != EAGAIN && is_open()) end(sent.error());
  }

  /// Takes in what the queue has ready, without asking the device.
  void absorb() {
    while (!queue_.ready.empty()) {
      Completion completion;
      queue_.take(*queue_.ready.front(), completion);
      note(completion);
    }
    return_credits();
  }

  CompletionState& queue_;
  Pool copies_;
  Pool trailers_;
  /// A ring of messages that the caller has not taken.
  std::vector<Buffer> inbox_;
  std::size_t oldest_ = 0;
  std::size_t waiting_ = 0;
  std::uint32_t peer_window_;
  /// Messages that this side may send, and that the peer may.
  std::uint32_t credits_ = 0;
  std::uint32_t granted_ = 0;
  std::optional<Error> ended_;
};

}  // namespace detail

Result<Channel> Channel::connect(const Address& server, const ChannelOptions& options) {
  WEFT_TRY(link, detail::open_connection(options, [&](const ConnectionOptions& chosen) {
             return weft::connect(server, chosen);
           }));
  WEFT_TRY(terms, detail::terms_in(link.peer_private_data()));
  return detail::ChannelState::make(std::move(link), options, terms, true);
}

Result<Channel> Channel::accept(Request&& request, const ChannelOptions& options) {
  Request taken = std::move(request);
  WEFT_TRY(terms, detail::terms_in(taken.private_data()));
  WEFT_TRY(link, detail::open_connection(options, [&](const ConnectionOptions& chosen) {
             return std::move(taken).prepare(chosen);
           }));
  WEFT_TRY(channel, detail::ChannelState::make(std::move(link), options, terms, false));
  WEFT_CHECK(channel.state().link.start());
  return std::move(channel);
}

Status Channel::send(Buffer&& message, Deadline deadline) {
  return state().persist("Channel::send", deadline, [&] { return try_send(std::move(message)); });
}

Status Channel::send(std::span<const std::byte> message, Deadline deadline) {
  return state().persist("Channel::send", deadline, [&] { return try_send(message); });
}

Result<Buffer> Channel::receive(Deadline deadline) {
  return state().persist("Channel::receive", deadline, [&] { return state().take_message(); });
}

int Channel::fd() const { return state().link.completions().fd(); }
Result<Buffer> Channel::try_receive() { return state().try_receive(); }
Status Channel::try_send(Buffer&& message) { return state().try_send(std::move(message)); }
Status Channel::try_send(std::span<const std::byte> message) { return state().try_send(message); }
Status Channel::close(Deadline deadline) { return state().link.close(deadline); }
std::size_t Channel::message_size() const { return state().message_size(); }
const Domain& Channel::domain() const { return state().link.domain(); }
const Address& Channel::peer_address() const { return state().link.peer_address(); }

}  // namespace weft::inline v1
