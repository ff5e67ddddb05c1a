#include "link/local/outbox.hpp"

#include <algorithm>

#include "base/threads.hpp"
#include "base/unix_socket.hpp"

namespace weft::link::local {
namespace {

using namespace std::chrono_literals;
using transport::Sent;
using wire::Run;

// A program that really polls takes a frame far sooner than this.
constexpr Duration longest_unread = 4us;

// Every frame asks for an ACK, because one that is read and not answered counts as lost.
Run first_part(Run run, std::uint32_t length) {
  const std::uint8_t ack_request = run.flags & Run::ack_request;
  run.shorten_to(length);
  run.flags |= ack_request;
  return run;
}

}  // namespace

Result<std::unique_ptr<Outbox>> Outbox::open(std::shared_ptr<Line> line, Ends ends,
                                             List<Lane>& watched) {
  WEFT_TRY(parts, make_sealed_parts("weft-channel", sizeof(Channel)));
  WEFT_TRY(mapping, Mapping::of_shared_parts(parts, sizeof(Channel)));
  std::vector<int> numbers(parts.size());
  std::ranges::transform(parts, numbers.begin(), &Descriptor::number);
  auto outbox = std::make_unique<Outbox>(std::move(line), ends, std::move(mapping), watched);
  WEFT_CHECK(outbox->line_->post({.kind = Message::open, .ends = ends}, numbers));
  return outbox;
}

Outbox::Outbox(std::shared_ptr<Line> line, Ends ends, Mapping mapping, List<Lane>& watched)
    : Lane(mapping.as<Channel>().requests, mapping.as<Channel>().responses,
           mapping.as<Channel>().signs, watched),
      channel_(mapping.as<Channel>()),
      ends_(ends),
      line_(std::move(line)),
      mapping_(std::move(mapping)) {}

Outbox::~Outbox() {
  grantor_.reset();
  (void)line_->post({.kind = Message::close, .ends = ends_});
}

Sent Outbox::send(const Run& run, const Segments& payload, const wire::Route* route, bool polled) {
  const auto has_choice = [&] {
    return route == nullptr && !wire::is_response(run.operation) &&
           wire::is_reliable(run.service) && grantor_ && grantor_->holder_can_fetch() &&
           payload.front().length >= smallest_bulk && payload.front().backing == nullptr;
  };
  if (run.length < smallest_bulk || !has_choice()) [[likely]] {
    return send_copy(run, payload, route);
  }
  // A reference needs no more of us, nor a reader that keeps pace.
  if (!polled || attention() == Attention::cold) return send_reference(run, payload.front());
  const Sent sent = trials_.choose(quicker_way()) == Way::ring
                        ? send_copy(run, payload, route)
                        : send_reference(run, payload.front());
  trials_.note(sent.length);
  return sent;
}

Sent Outbox::send_copy(const Run& run, const Segments& payload, const wire::Route* route) {
  const bool response = wire::is_response(run.operation);
  RingWriter& ring = response ? responses() : requests();
  const std::uint32_t header = route != nullptr ? datagram_header : header_size(run);
  const std::uint32_t length = std::min(run.length, largest_copied_payload);
  const std::uint32_t offset = payload_offset(header, length);
  std::byte* const frame = ring.reserve(offset + length);
  if (frame == nullptr) return {Sent::blocked};
  if (length == run.length) [[likely]] {
    write_header(frame, run, header);
  } else {
    write_header(frame, first_part(run, length), header);
  }
  if (route != nullptr) std::memcpy(frame + sizeof run, route, sizeof *route);
  if (!gather(frame + offset, payload, length)) return {Sent::fault};
  ring.publish(offset + length);
  response ? announce() : announce_request(run);
  return {Sent::taken, length};
}

Sent Outbox::send_reference(const Run& run, const Segment& payload) {
  const std::uint32_t header = header_size(run);
  const std::uint32_t size = header + sizeof(Reference);
  const std::optional<std::uint32_t> busy_until = grantor_->claim_busy_until();
  std::byte* const frame = requests().reserve(size);
  if (frame == nullptr || (busy_until && !requests().passed(*busy_until))) return {Sent::blocked};

  const std::uint32_t most = std::min(payload.length, largest_referenced_payload);
  Run part = first_part(run, most == run.length ? most : most / run.mtu * run.mtu);
  part.flags |= by_reference;
  const Reference reference =
      grantor_->claim(run.source_qp, payload, requests().position() + Ring::cells_for(size));
  write_header(frame, part, header);
  std::memcpy(frame + header, &reference, sizeof reference);
  requests().publish(size);
  announce_request(run);
  return {Sent::taken, part.length};
}

void Outbox::announce_request(const Run& run) {
  run.operation == wire::Operation::send ? announce() : announce_one_sided();
}

void Outbox::find_tray() {
  const std::uint32_t flag = channel_.flag.load(std::memory_order_relaxed);
  Board* const board = line_->board();
  if (board == nullptr || flag == 0) return;
  place_ = flag - 1;
  tray_ = &board->tray_of(place_);
}

void Outbox::prefetch() const {
  Lane::prefetch();
  if (tray_ != nullptr) tray_->prefetch(place_);
}

void Outbox::alert(bool urgent) {
  if (tray_ == nullptr) [[unlikely]] {
    find_tray();
  }
  if (tray_ != nullptr && attention() == Attention::cold) {
    tray_->flag(place_);
    const Attention reader = tray_->attention;
    if (reader == Attention::serving || (reader == Attention::polling && !urgent)) return;
  }
  ring();
}

void Outbox::ring() {
  channel_.signs.attention.store(Attention::alerted, std::memory_order_relaxed);
  // The switchboard notices a closed line.
  if (!line_->post({.kind = Message::doorbell, .ends = ends_}))
    channel_.signs.attention.store(Attention::cold, std::memory_order_relaxed);
}

void Outbox::ring_once() {
  if (attention() <= Attention::polling) ring();
}

void Outbox::watch_for_stall(Instant now) {
  if (one_sided_is_read()) {
    unlink();
    unread_since_.reset();
  } else if (const std::uint32_t read = requests().refresh();
             !unread_since_ || read != unread_at_) {
    unread_since_ = now;
    unread_at_ = read;
  } else if (now - *unread_since_ >= longest_unread && attention() <= Attention::polling) {
    unread_since_.reset();
    ring();
  }
}

bool Outbox::rouse(Instant now) {
  const std::uint32_t read = requests().refresh();
  if (read == requests().position()) return true;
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
  channel_.requests.for_each_from(requests().refresh(), [&](std::span<std::byte> frame) {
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
