#include "link/local/inbox.hpp"

#include "base/prefetch.hpp"
#include "base/unix_socket.hpp"
#include "fabric/names.hpp"
#include "inspect/explain.hpp"

namespace weft::link::local {
namespace {

using transport::Drop;
using transport::Payload;
using transport::ib::ShortPath;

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

void Inbox::map_share(const Message& share, const Descriptor& memfd) {
  direct_->map_share(share, memfd);
  tell_of_shared_pages();
}

void Inbox::tell_of_shared_pages() {
  if (back_ != nullptr) back_->has_shared_pages = direct_ && direct_->has_views();
}

void Inbox::answer_by(Outbox* back) {
  back_ = back;
  channel_->answers = back != nullptr ? 1 : 0;
  tell_of_shared_pages();
}

void Inbox::prefetch_rings() const {
  requests_.prefetch();
  responses_.prefetch();
  __builtin_prefetch(&channel_->wants_room);
  __builtin_prefetch(&channel_->signs);
  if (back_ != nullptr) back_->prefetch_members();
  host_.short_path->prefetch_queue_pair(last_served_);
}

void Inbox::prefetch_queues() const {
  constexpr std::size_t most_ahead = 1536;
  const std::span<const std::byte> request = requests_.peek();
  prefetch(request.data(), std::min(request.size(), most_ahead));
  if (back_ != nullptr) back_->prefetch();
  host_.short_path->prefetch_connection(last_served_);
}

std::size_t Inbox::take_in(std::size_t budget, Taker taker) {
  std::size_t spent = 0;
  std::size_t spent_on_responses = 0;
  std::size_t frames = 0;
  ShortPath::Batch batch{back_};
  while (spent < budget) {
    // Looked at in one order and taken in the other, so that none overtakes what was sent before
    // it.
    const std::span<const std::byte> request = requests_.peek();
    const bool receipts = batch.back != nullptr && batch.back->has_receipts();
    if (const std::span<const std::byte> response = responses_.peek(); !response.empty()) {
      ++frames;
      batch.ready = nullptr;
      if ((spent_on_responses += take_response(response)) >= response_budget) break;
      continue;
    }
    if (receipts) {
      ++frames;
      batch.ready = nullptr;
      take_receipts();
    }
    if (request.empty()) break;
    requests_.pop(request);
    ++frames;
    spent += 1 + request.size() / bytes_per_unit;
    if (!host_.short_path->take_request(request, batch)) [[unlikely]] {
      if (ShortPath::awaits_receipt(request)) requests_.decline(request);
      batch.ready = nullptr;
      spent += deliver(request);
    }
  }
  // Answers go first: a request that is declined, released and unanswered will never be answered.
  host_.agenda.run_all();
  if (spent != 0) note_requests(taker, batch);
  if (spent_on_responses != 0) responses_.release();
  if (channel_->wants_room.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    announce_room();
  }
  return frames;
}

inline void Inbox::note_requests(Taker taker, const ShortPath::Batch& batch) {
  set_unattended(taker == Taker::progress_thread);
  if (taker == Taker::progress_thread) host_.neglected = true;
  if (!batch.has_news) return requests_.release();
  // Where the two sides take turns, the next frame's line can travel along with this one.
  if (back_->count_unanswered() == 1 && batch.receipts == 1) back_->requests().prepare();
  requests_.release();
  last_served_ = batch.served;
  back_->announce();
}

std::size_t Inbox::take_response(std::span<const std::byte> frame) {
  responses_.pop(frame);
  if (!host_.short_path->take_response(frame, back_)) deliver(frame);
  return 1 + frame.size() / bytes_per_unit;
}

void Inbox::take_receipts() { host_.short_path->take_receipts(*back_); }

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
  // The last look may have ended at a response, before the receipts behind it.
  if (has_receipts()) take_in(1, taker);
}

std::size_t Inbox::deliver(std::span<const std::byte> frame) {
  wire::Run run;
  const std::uint32_t header = read_header(frame, run);
  if (header == 0) [[unlikely]] {
    if (!is_withdrawn(frame)) ++host_.counters.malformed;
    return 0;
  }
  const bool referenced = (run.flags & by_reference) != 0;
  const std::byte* const body = frame.last(referenced ? sizeof(Reference) : run.length).data();
  // Reading the clock twice is a twentieth of a frame's copy.
  constexpr std::uint32_t frames_per_sample = 4;
  const bool timed =
      run.length >= smallest_bulk && (referenced || ++bulk_frames_ % frames_per_sample == 0);
  const Instant start = timed ? Clock::now() : Instant{};
  const Drop drop = header == datagram_header || referenced
                        ? deliver_unusual(run, body)
                        : host_.sink->receive(run, Payload(body), nullptr);
  if (timed) note_cost(referenced ? Way::kernel : Way::ring, run.length, Clock::now() - start);
  if (drop != Drop::none) [[unlikely]] {
    channel_->last_drop.store(
        static_cast<std::uint32_t>(drop) << 24 | (run.dest_qp.value & wire::mask24),
        std::memory_order_relaxed);
  }
  return referenced ? run.length / bytes_per_unit : 0;
}

// A run with a route, or a payload by reference.
Drop Inbox::deliver_unusual(wire::Run& run, const std::byte* body) {
  const bool is_datagram = run.service == wire::Service::ud;
  if ((run.flags & by_reference) == 0 && !(is_datagram && run.dest_qp == wire::management_qpn)) {
    wire::Route route;
    std::memcpy(&route, body - sizeof route, sizeof route);
    const Drop drop = host_.sink->receive(run, Payload(body), &route);
    return is_datagram ? Drop::none : drop;
  }
  if (!direct_ || is_datagram) {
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

void Inbox::note_cost(Way way, std::uint32_t bytes, Duration taken) {
  const Way before = costs_.quicker();
  costs_.note(way, bytes, taken);
  if (costs_.quicker() != before)
    channel_->quicker_way.store(costs_.quicker(), std::memory_order_relaxed);
}

void Inbox::set_unattended(bool unattended) {
  if (std::exchange(unattended_, unattended) != unattended) {
    channel_->signs.unattended.store(unattended ? 1 : 0, std::memory_order_relaxed);
  }
}

}  // namespace weft::link::local
