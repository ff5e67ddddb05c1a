#include "debug/transcript.hpp"

#include "wire/field.hpp"

namespace weft::debug {
namespace {

using TcpSegment = Capture::TcpSegment;
using Way = Transcript::Way;

constexpr std::size_t largest_segment = 65'535 - 40;

Way opposite(Way way) { return way == Way::out ? Way::in : Way::out; }

std::uint64_t key_of(const SocketAddress& from, const SocketAddress& to) {
  return std::hash<std::string>{}(from.to_string() + to.to_string());
}

/// The length field, what it counts, padding to a word, and the CRC.
std::size_t frame_size(const std::byte* start) {
  return (2 + wire::FieldAt<0, 16>::get(start) + 3) / 4 * 4 + 4;
}

}  // namespace

Transcript::Transcript(Capture& capture, const SocketAddress& local, const SocketAddress& remote)
    : capture_(capture),
      own_key_(key_of(local, remote)),
      peer_key_(key_of(remote, local)),
      directions_{{{local}, {remote}}} {
  capture_.mark(own_key_);
}

void Transcript::add_request(Way way, std::span<const std::byte> frame) {
  const bool ours = records_data(way);
  add_segment(way, TcpSegment::syn, {}, ours);
  add_segment(opposite(way), TcpSegment::syn | TcpSegment::ack, {}, ours);
  add_segment(way, TcpSegment::ack, {}, ours);
  add_segment(way, TcpSegment::ack | TcpSegment::push, frame, ours);
  for (Direction& each : directions_) each.recorded = each.next;
  capture_.flush();
}

void Transcript::add_reply(Way way, std::span<const std::byte> frame) {
  add_segment(way, TcpSegment::ack | TcpSegment::push, frame,
              way == Way::out || !capture_.is_marked(peer_key_));
  direction(way).recorded = direction(way).next;
  capture_.flush();
}

void Transcript::add_bytes(Way way, std::span<const iovec> pieces, std::size_t count, bool ours) {
  std::vector<std::byte>& partial = direction(way).partial;
  for (const iovec& piece : pieces) {
    const auto* const bytes = static_cast<const std::byte*>(piece.iov_base);
    const std::size_t size = std::min(piece.iov_len, count);
    partial.insert(partial.end(), bytes, bytes + size);
    count -= size;
  }
  std::span<const std::byte> rest = partial;
  while (rest.size() >= 2 && rest.size() >= frame_size(rest.data())) {
    for (std::size_t left = frame_size(rest.data()); left != 0;) {
      const std::size_t size = std::min(left, largest_segment);
      add_segment(way, TcpSegment::ack | TcpSegment::push, rest.first(size), ours);
      rest = rest.subspan(size);
      left -= size;
    }
  }
  partial.erase(partial.begin(), partial.end() - rest.size());
  capture_.flush();
}

void Transcript::add_end(Way way, bool reset) {
  if (std::exchange(was_reset_, was_reset_ || reset)) return;
  add_segment(way, TcpSegment::ack | (reset ? TcpSegment::reset : TcpSegment::fin), {},
              records_data(way));
  capture_.flush();
}

void Transcript::add_segment(Way way, std::uint8_t flags, std::span<const std::byte> payload,
                             bool ours) {
  Direction& forth = direction(way);
  const Direction& back = direction(opposite(way));
  if (ours) capture_.add({forth.source, back.source, forth.next, back.recorded, flags}, payload);
  forth.next += payload.size() + ((flags & (TcpSegment::syn | TcpSegment::fin)) != 0 ? 1 : 0);
  if (ours) forth.recorded = forth.next;
}

}  // namespace weft::debug
