#include "wire/deframer.hpp"

#include <algorithm>

#include "wire/crc32c.hpp"

namespace weft::wire {

bool Deframer::feed(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (between_frames() && bytes.size() >= DdpHeader::untagged_size &&
        !DdpHeader::is_runt(bytes.data())) {
      const DdpHeader header = DdpHeader::parse(bytes.data());
      if (header.frame_size() <= bytes.size()) {
        if (!take_whole(header, bytes.data())) return false;
        bytes = bytes.subspan(header.frame_size());
        continue;
      }
    }
    if (part_ == Part::body) {
      take_body(bytes);
    } else if (!(part_ == Part::header ? take_header(bytes) : take_tail(bytes))) {
      return false;
    }
  }
  return true;
}

bool Deframer::take_whole(const DdpHeader& header, const std::byte* frame) {
  const std::uint32_t covered = header.frame_size() - crc_size;
  if (checks_crc_ && crc32c(0, {frame, covered}) != load_crc(frame + covered))
    return stop(Damage::bad_crc);
  sink_.begin(header);
  if (header.length != 0) sink_.place(0, {frame + header.size(), header.length});
  return sink_.end();
}

bool Deframer::take_header(std::span<const std::byte>& bytes) {
  if (!collect(bytes, DdpHeader::opening_size)) return true;
  if (DdpHeader::is_runt(buffer_.data())) return stop(Damage::runt);
  if (!collect(bytes, DdpHeader::size_from(buffer_.data()))) return true;
  header_ = DdpHeader::parse(buffer_.data());
  if (checks_crc_) crc_ = crc32c(0, {buffer_.data(), held_});
  held_ = placed_ = 0;
  sink_.begin(header_);
  part_ = Part::body;
  advance(0);
  return true;
}

void Deframer::take_body(std::span<const std::byte>& bytes) {
  const auto piece = bytes.first(std::min<std::size_t>(bytes.size(), body_size() - placed_));
  bytes = bytes.subspan(piece.size());
  if (checks_crc_) crc_ = crc32c(crc_, piece);
  sink_.place(placed_, piece);
  advance(piece.size());
}

void Deframer::advance(std::uint32_t count) {
  placed_ += count;
  if (part_ == Part::body && placed_ == body_size()) part_ = Part::tail;
}

bool Deframer::take_tail(std::span<const std::byte>& bytes) {
  const std::uint32_t payload = header_.length - placed_;
  const std::uint32_t covered = payload + header_.padding();
  if (!collect(bytes, covered + crc_size)) return true;
  if (checks_crc_ && crc32c(crc_, {buffer_.data(), covered}) != load_crc(&buffer_[covered]))
    return stop(Damage::bad_crc);
  held_ = 0;
  part_ = Part::header;
  if (payload != 0) sink_.place(placed_, {buffer_.data(), payload});
  return sink_.end();
}

// True once the buffer holds `wanted` bytes.
bool Deframer::collect(std::span<const std::byte>& bytes, std::uint32_t wanted) {
  if (held_ >= wanted) return true;
  const std::size_t count = std::min<std::size_t>(bytes.size(), wanted - held_);
  std::copy_n(bytes.begin(), count, buffer_.begin() + held_);
  bytes = bytes.subspan(count);
  held_ += count;
  return held_ == wanted;
}

bool Deframer::stop(Damage damage) {
  sink_.damaged(damage);
  return false;
}

}  // namespace weft::wire
