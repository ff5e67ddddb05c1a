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

Result<std::unique_ptr<Outbox>> Outbox::connect(Host& host, std::string_view slot_name,
                                                wire::Slot own_slot,
                                                std::function<void()> on_closed) {
  WEFT_TRY(socket, unix_socket::open(SOCK_SEQPACKET));
  WEFT_CHECK(unix_socket::connect(socket, slot_name));
  WEFT_TRY(parts, make_sealed_parts("weft-channel", sizeof(Channel)));
  WEFT_TRY(mapping, Mapping::of_shared_parts(parts, sizeof(Channel)));
  std::vector<int> numbers(parts.size());
  std::ranges::transform(parts, numbers.begin(), &Descriptor::number);
  const Message hello{.kind = Message::hello, .slot = static_cast<std::uint32_t>(own_slot)};
  WEFT_CHECK(unix_socket::send(socket, unix_socket::bytes_of(hello), numbers));
  auto outbox =
      std::make_unique<Outbox>(host, std::move(socket), std::move(mapping), std::move(on_closed));
  WEFT_CHECK(outbox->watch_.start(outbox->socket_));
  return outbox;
}

Outbox::Outbox(Host& host, Descriptor socket, Mapping mapping, std::function<void()> on_closed)
    : channel_(mapping.as<Channel>()),
      requests_(channel_.requests),
      responses_(channel_.responses),
      host_(host),
      on_closed_(std::move(on_closed)),
      mapping_(std::move(mapping)),
      socket_(std::move(socket)),
      watch_(host.reactor, [this] { on_readable(); }) {}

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
  } else if (channel_.attention.load(std::memory_order_relaxed) == Attention::asleep) {
    this->ring();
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
  if (channel_.attention.load(std::memory_order_relaxed) == Attention::asleep) this->ring();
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
  const Attention attention = channel_.attention.load(std::memory_order_relaxed);
  // A program polls for its SENDs in the end. It may never know of anything else.
  bool urgent = run.dest_qp == wire::management_qpn;
  if (run.operation != wire::Operation::send) {
    one_sided_end_ = requests_.position();
    urgent = channel_.unattended.load(std::memory_order_relaxed) != 0;
  }
  if (attention == Attention::asleep || (urgent && attention == Attention::polling)) [[unlikely]] {
    ring();
  }
}

void Outbox::watch_for_stall(Instant now) {
  if (!one_sided_end_) return;
  if (requests_.passed(*one_sided_end_)) {
    one_sided_end_.reset();
    unread_since_.reset();
  } else if (const std::uint32_t read = requests_.refresh(); !unread_since_ || read != unread_at_) {
    unread_since_ = now;
    unread_at_ = read;
  } else if (now - *unread_since_ >= longest_unread &&
             channel_.attention.load(std::memory_order_relaxed) <= Attention::polling) {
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
  if (channel_.attention.load(std::memory_order_relaxed) <= Attention::polling) ring();
  // Looking costs more than waking does.
  if (stalled < 1ms) return true;
  const Result<ucred> peer = unix_socket::credentials(socket_);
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
  if (unix_socket::is_hung_up(socket_)) return false;
  seen_alive_ = now;
  return true;
}

void Outbox::ring() {
  channel_.attention.store(Attention::alerted, std::memory_order_relaxed);
  // A full socket is a bell that rings already, and the watch reports a closed one.
  (void)unix_socket::send(socket_, unix_socket::bytes_of(Message{}));
}

void Outbox::grant_direct_access(Sharing& sharing) {
  if (std::exchange(grant_tried_, true) || host_.settings.rings_only) return;
  if (auto grantor = Grantor::grant(socket_, host_.random, sharing)) grantor_ = std::move(*grantor);
}

// A message says that there is room. The progress thread that it woke goes on to use that.
void Outbox::on_readable() {
  Message message;
  const auto received = unix_socket::receive(socket_, unix_socket::writable_bytes_of(message));
  if (received ? received->size != 0 : received.error().value == EAGAIN) return;
  const std::function<void()> on_closed = on_closed_;
  on_closed();
}

}  // namespace weft::link::local
