#include "link/local/outbox.hpp"

#include <algorithm>

#include "base/threads.hpp"
#include "base/unix_socket.hpp"

namespace weft::link::local {
namespace {

using namespace std::chrono_literals;
using transport::Sent;
using wire::Run;

// From here up, one copy by the kernel beats two through the ring unless the cores share a cache.
// It also leaves the sender's core free.
constexpr std::uint32_t smallest_referenced_payload = 16 * 1024;
// A program that really polls takes a frame far sooner than this.
constexpr Duration longest_unread = 4us;

// Every frame asks for an ACK, because one that is read and not answered counts as lost.
Run first_part(Run run, std::uint32_t length) {
  const std::uint8_t ack_request = run.flags & Run::ack_request;
  run.shorten_to(length);
  run.flags |= ack_request;
  return run;
}

// The reader still has the ring's lines from the last lap. Taking one back only when it is
// written would stall the next post for as long as a line takes to cross between cores.
void claim_line_ahead(const std::byte* frame_end) {
  const std::byte* const line = frame_end + 8 * Ring::cell_size;
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

}  // namespace

Result<std::unique_ptr<Outbox>> Outbox::open(std::shared_ptr<Line> line, Ends ends,
                                             List<Outbox>& watched) {
  WEFT_TRY(parts, make_sealed_parts("weft-channel", sizeof(Channel)));
  WEFT_TRY(mapping, Mapping::of_shared_parts(parts, sizeof(Channel)));
  std::vector<int> numbers(parts.size());
  std::ranges::transform(parts, numbers.begin(), &Descriptor::number);
  auto outbox = std::make_unique<Outbox>(std::move(line), ends, std::move(mapping), watched);
  WEFT_CHECK(outbox->line_->post({.kind = Message::open, .ends = ends}, numbers));
  return outbox;
}

Outbox::Outbox(std::shared_ptr<Line> line, Ends ends, Mapping mapping, List<Outbox>& watched)
    : channel_(mapping.as<Channel>()),
      requests_(channel_.requests),
      responses_(channel_.responses),
      watched_(watched),
      ends_(ends),
      line_(std::move(line)),
      mapping_(std::move(mapping)) {}

Outbox::~Outbox() {
  grantor_.reset();
  (void)line_->post({.kind = Message::close, .ends = ends_});
}

Sent Outbox::send(const Run& run, const Segments& payload, const wire::Route* route) {
  const bool response = wire::is_response(run.operation);
  if (run.length >= smallest_referenced_payload) [[unlikely]] {
    if (!response && wire::is_reliable(run.service) && grantor_ && grantor_->holder_can_fetch() &&
        payload.front().length >= smallest_referenced_payload &&
        payload.front().backing == nullptr) {
      return send_reference(run, payload.front());
    }
  }
  RingWriter& ring = response ? responses_ : requests_;
  const std::uint32_t header = header_size(run);
  const std::uint32_t length = std::min(run.length, largest_copied_payload);
  std::byte* const frame = ring.reserve(header + length);
  if (frame == nullptr) return {Sent::blocked};
  if (length == run.length) [[likely]] {
    write_header(frame, run, header);
  } else {
    write_header(frame, first_part(run, length), header);
  }
  if (route != nullptr) std::memcpy(frame + sizeof run, route, sizeof *route);
  if (!gather(frame + header, payload, length)) return {Sent::fault};
  ring.publish(header + length);
  claim_line_ahead(frame + header + length);

  // No fence orders this load after the frame. A receiver that falls asleep in between looks
  // again shortly afterwards.
  if (!response) {
    announce_request(run);
  } else if (attention() <= Attention::asleep) {
    alert(false);
  }
  return {Sent::taken, length};
}

bool Outbox::send_brief(wire::Brief headers, std::span<const std::byte> payload) {
  if (headers.operation == wire::Operation::acknowledge) return send_ack(headers);
  return put_brief(requests_, headers, payload);
}

// Apart, so that it is compiled for an empty payload.
bool Outbox::send_ack(wire::Brief headers) { return put_brief(responses_, headers, {}); }

bool Outbox::put_brief(RingWriter& ring, wire::Brief headers, std::span<const std::byte> payload) {
  const std::uint32_t size = short_header + payload.size();
  std::byte* const frame = ring.reserve(size);
  if (frame == nullptr) return false;
  write_header(frame, headers, payload.size());
  if (!payload.empty()) load_in_order(frame + short_header, payload.data(), payload.size());
  ring.publish(size);
  claim_line_ahead(frame + size);
  if (attention() <= Attention::asleep) alert(false);
  return true;
}

Sent Outbox::send_reference(const Run& run, const Segment& payload) {
  const std::uint32_t header = header_size(run);
  const std::uint32_t size = header + sizeof(Reference);
  const std::optional<std::uint32_t> busy_until = grantor_->claim_busy_until();
  std::byte* const frame = requests_.reserve(size);
  if (frame == nullptr || (busy_until && !requests_.passed(*busy_until))) return {Sent::blocked};

  const std::uint32_t most = std::min(payload.length, largest_referenced_payload);
  Run part = first_part(run, most == run.length ? most : most / run.mtu * run.mtu);
  part.flags |= by_reference;
  const Reference reference =
      grantor_->claim(run.source_qp, payload, requests_.position() + Ring::cells_for(size));
  write_header(frame, part, header);
  std::memcpy(frame + header, &reference, sizeof reference);
  requests_.publish(size);
  announce_request(run);
  return {Sent::taken, part.length};
}

void Outbox::announce_request(const Run& run) {
  // A program polls for its SENDs in the end. It may never know of anything else.
  bool urgent = false;
  if (run.operation != wire::Operation::send) {
    one_sided_end_ = requests_.position();
    watched_.add(*this);
    urgent = channel_.unattended.load(std::memory_order_relaxed) != 0;
  }
  if (attention() <= (urgent ? Attention::polling : Attention::asleep)) [[unlikely]] {
    alert(urgent);
  }
}

void Outbox::alert(bool urgent) {
  const std::uint32_t flag = channel_.flag.load(std::memory_order_relaxed);
  if (Board* const board = line_->board();
      board != nullptr && flag != 0 && attention() == Attention::cold) {
    const Attention reader = board->flag(flag - 1).attention;
    if (reader == Attention::serving || (reader == Attention::polling && !urgent)) return;
  }
  ring();
}

void Outbox::ring() {
  channel_.attention.store(Attention::alerted, std::memory_order_relaxed);
  // The switchboard notices a closed line.
  if (!line_->post({.kind = Message::doorbell, .ends = ends_}))
    channel_.attention.store(Attention::cold, std::memory_order_relaxed);
}

void Outbox::ring_once() {
  if (attention() <= Attention::polling) ring();
}

void Outbox::watch_for_stall(Instant now) {
  if (requests_.passed(one_sided_end_)) {
    unlink();
    unread_since_.reset();
  } else if (const std::uint32_t read = requests_.refresh(); !unread_since_ || read != unread_at_) {
    unread_since_ = now;
    unread_at_ = read;
  } else if (now - *unread_since_ >= longest_unread && attention() <= Attention::polling) {
    unread_since_.reset();
    ring();
  }
}

bool Outbox::rouse(Instant now) {
  const std::uint32_t read = requests_.refresh();
  if (read == requests_.position()) return true;
  if (!stall_ || stall_->position != read) stall_ = {read, now};
  const Duration stalled = now - stall_->since;
  if (stalled < longest_unread) return true;
  ring_once();
  // Looking costs more than waking does.
  if (stalled < 1ms) return true;
  const Result<ucred> peer = unix_socket::credentials(line_->socket());
  const Result<char> state = peer ? thread_state(peer->pid, peer->pid) : fail(peer.error());
  const bool stopped = state && (*state == 'T' || *state == 't') && proc_is_ours();
  return !stopped && stalled < transport::longest_settling;
}

void Outbox::withdraw(wire::Qpn peer, wire::Psn first, wire::Psn end) {
  channel_.requests.for_each_from(requests_.refresh(), [&](std::span<std::byte> frame) {
    Run run;
    if (read_header(frame, run) != 0 && wire::is_reliable(run.service) && run.dest_qp == peer &&
        run.psn + run.packets() - first > 0 && end - run.psn > 0) {
      std::atomic_ref(frame[0]).store(withdrawn);
    }
  });
}

bool Outbox::receiver_lives(Instant now) {
  // Long beside a system call, and short beside the time that a process takes to die.
  constexpr Duration trusted_for = 20us;
  if (now - seen_alive_ < trusted_for) return true;
  if (unix_socket::is_hung_up(line_->socket())) return false;
  seen_alive_ = now;
  return true;
}

void Outbox::grant_direct_access(Sharing& sharing) {
  if (std::exchange(grant_tried_, true)) return;
  if (auto grantor = Grantor::grant(*line_, ends_, sharing)) grantor_ = std::move(*grantor);
}

}  // namespace weft::link::local
