#include "transport/iwarp/batch.hpp"

#include "wire/crc32c.hpp"

namespace weft::transport::iwarp {
namespace {

// Up to here a copy costs less than two more pieces do in the kernel.
constexpr std::uint32_t longest_copied = 2048;

bool is_mapped(const Segment& segment) { return segment.backing == nullptr; }

}  // namespace

void Batch::start(bool crc) {
  crc_ = crc;
  frames_ = size_ = staged_ = pieces_used_ = 0;
}

bool Batch::add(const wire::DdpHeader& header, const Segments& payload, Source source) {
  const bool copied = header.length <= longest_copied || source == Source::changing ||
                      !std::all_of(payload.begin(), payload.end(), is_mapped);
  std::byte* const head = &staging_[staged_];
  const std::uint32_t head_size = header.size() + (copied ? header.length : 0);
  header.encode(head);
  if (copied && !gather(head + header.size(), payload, header.length)) return false;
  append(head, head_size);
  std::uint32_t crc = crc_ ? wire::crc32c(0, {head, head_size}) : 0;
  for (const Segment* part = payload.begin(); !copied && part != payload.end(); ++part) {
    append(part->data, part->length);
    if (crc_) crc = wire::crc32c(crc, {part->data, part->length});
  }

  std::byte* const trailer = head + head_size;
  const std::uint32_t padding = header.padding();
  wire::store_crc(trailer, 0);
  if (crc_) crc = wire::crc32c(crc, {trailer, padding});
  wire::store_crc(trailer + padding, crc);
  append(trailer, padding + wire::crc_size);
  staged_ += head_size + padding + wire::crc_size;
  ends_[frames_++] = size_;
  return true;
}

void Batch::append(std::byte* data, std::size_t length) {
  size_ += length;
  if (pieces_used_ != 0) {
    iovec& last = pieces_[pieces_used_ - 1];
    if (static_cast<std::byte*>(last.iov_base) + last.iov_len == data) {
      last.iov_len += length;
      return;
    }
  }
  pieces_[pieces_used_++] = {data, length};
}

std::size_t Batch::frames_within(std::size_t count) const {
  return std::upper_bound(ends_.begin(), ends_.begin() + frames_, count) - ends_.begin();
}

std::vector<std::byte> Batch::rest_of_frame(std::size_t count) const {
  const std::size_t whole = frames_within(count);
  if (count == (whole == 0 ? 0 : ends_[whole - 1])) return {};
  std::vector<std::byte> rest;
  rest.reserve(ends_[whole] - count);
  std::size_t position = 0;
  for (const iovec& piece : pieces()) {
    const auto* const data = static_cast<const std::byte*>(piece.iov_base);
    const std::size_t from = std::max(count, position);
    const std::size_t to = std::min<std::size_t>(ends_[whole], position + piece.iov_len);
    if (from < to) rest.insert(rest.end(), data + (from - position), data + (to - position));
    position += piece.iov_len;
  }
  return rest;
}

}  // namespace weft::transport::iwarp
