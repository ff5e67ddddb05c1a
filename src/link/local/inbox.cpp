#include "link/local/inbox.hpp"

#include "base/unix_socket.hpp"
#include "fabric/names.hpp"
#include "inspect/explain.hpp"

namespace weft::link::local {
namespace {

using transport::Drop;
using transport::Payload;

class ReferencedBytes final : public transport::RemoteBytes {
 public:
  ReferencedBytes(DirectAccess& direct, const Reference& reference)
      : direct_(direct), reference_(reference) {}

  transport::Placed fetch(std::uint32_t offset, const Segment& into) override {
    return direct_.fetch(reference_, offset, into);
  }

 private:
  DirectAccess& direct_;
  Reference reference_;
};

// Budgets count small frames; a large one costs in proportion.
constexpr std::uint32_t bytes_per_unit = 8192;
constexpr std::size_t response_budget = 32;

}  // namespace

Inbox::Inbox(Host& host, Ends ends, const Descriptor& socket, Mapping pages)
    : host_(host),
      channel_(&pages.as<Channel>()),
      requests_(channel_->requests),
      responses_(channel_->responses),
      ends_(ends),
      socket_(socket),
      mapping_(std::move(pages)) {}

std::size_t Inbox::take_in(std::size_t budget, Taker taker) {
  std::size_t requests = 0;
  std::size_t responses = 0;
  for (std::size_t spent = 0, spent_on_responses = 0;
       spent < budget && spent_on_responses < response_budget;) {
    // The request is looked at first and delivered second, so that it never overtakes a response
    // that was sent before it.
    const std::span<const std::byte> request = requests_.peek();
    if (const std::span<const std::byte> response = responses_.peek(); !response.empty()) {
      responses_.pop(response);
      __builtin_prefetch(response.data() + response.size() + 2 * Ring::cell_size);
      spent_on_responses += responses != 0 && can_skip(response) ? 1 : deliver(response);
      ++responses;
    } else if (!request.empty()) {
      requests_.pop(request);
      // With several waiting there are likely more, and their lines can cross together.
      if (requests != 0) __builtin_prefetch(request.data() + request.size() + 3 * Ring::cell_size);
      spent += deliver(request);
      ++requests;
    } else {
      break;
    }
  }
  if (requests != 0) {
    set_unattended(taker == Taker::progress_thread);
    if (taker == Taker::progress_thread) host_.neglected = true;
  }
  // Answers go first: a request that is released and unanswered will never be answered.
  host_.agenda.run_all();
  if (requests != 0) requests_.release();
  if (responses != 0) responses_.release();
  if (channel_->wants_room.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    announce_room();
  }
  return requests + responses;
}

// A reader that keeps up with a stream acknowledges nearly every message, and handling each ACK
// would cost the sender more than its posts do. Captures and faults must see them all.
bool Inbox::can_skip(std::span<const std::byte> response) {
  if (host_.instruments.see_packets || !ack_is_outdone(response, responses_.peek())) {
    return false;
  }
  host_.counters.count_received(0, 1);
  return true;
}

void Inbox::announce_room() {
  channel_->wants_room.store(0, std::memory_order_relaxed);
  (void)unix_socket::send(socket_,
                          unix_socket::bytes_of(Message{.kind = Message::room, .ends = ends_}));
}

void Inbox::drain(Taker taker) {
  const std::uint32_t requests_end = requests_.end();
  const std::uint32_t responses_end = responses_.end();
  // Bounded, in case the sender scribbles.
  for (std::size_t taken = 0;
       taken < 2 * Ring::cell_count && (requests_.has_frames_before(requests_end) ||
                                        responses_.has_frames_before(responses_end));) {
    taken += std::max<std::size_t>(take_in(response_budget, taker), 1);
  }
}

std::size_t Inbox::deliver(std::span<const std::byte> frame) {
  wire::Run run;
  const std::uint32_t header = read_header(frame, run);
  if (header == 0) [[unlikely]] {
    if (!is_withdrawn(frame)) ++host_.counters.malformed;
    return 1;
  }
  const std::byte* const body = frame.data() + header;
  const Drop drop = run.service == wire::Service::ud || (run.flags & by_reference) != 0
                        ? deliver_unusual(run, body)
                        : host_.sink->receive(run, Payload(body), nullptr);
  if (drop != Drop::none) [[unlikely]] {
    channel_->last_drop.store(
        static_cast<std::uint32_t>(drop) << 24 | (run.dest_qp.value & wire::mask24),
        std::memory_order_relaxed);
  }
  return 1 + run.length / bytes_per_unit;
}

// A datagram, or a payload by reference.
Drop Inbox::deliver_unusual(wire::Run& run, const std::byte* body) {
  if (run.service == wire::Service::ud && run.dest_qp != wire::management_qpn) {
    wire::Route route;
    std::memcpy(&route, body - sizeof route, sizeof route);
    host_.sink->receive(run, Payload(body), &route);
    return Drop::none;
  }
  if (!direct_ || run.service == wire::Service::ud) {
    ++host_.counters.malformed;
    return Drop::none;
  }
  Reference reference{};
  std::memcpy(&reference, body, sizeof reference);
  ReferencedBytes bytes(*direct_, reference);
  run.flags &= ~by_reference;
  return host_.sink->receive(run, Payload(bytes), nullptr);
}

bool Inbox::may_bring_answer(transport::Mark& mark) const {
  enum Stage : std::uint32_t { request_read, awaiting_turn, in_ring };
  const std::uint32_t enlisted = channel_->responders_enlisted.load(std::memory_order_acquire);
  if (mark.stage == request_read) mark = {mark.connection, awaiting_turn, enlisted};
  if (mark.stage == awaiting_turn) {
    const std::uint32_t served = channel_->responders_served.load(std::memory_order_acquire);
    if (served != enlisted && static_cast<std::int32_t>(mark.position - served) > 0) return true;
    mark = {mark.connection, in_ring, responses_.end()};
  }
  return responses_.has_frames_before(mark.position);
}

void Inbox::set_unattended(bool unattended) {
  if (std::exchange(unattended_, unattended) != unattended) {
    channel_->unattended.store(unattended ? 1 : 0, std::memory_order_relaxed);
  }
}

}  // namespace weft::link::local
