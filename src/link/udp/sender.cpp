#include "link/udp/sender.hpp"

#include "wire/icrc.hpp"

namespace weft::link::udp {
namespace {

using transport::Sent;
using wire::Run;

// Older kernels take 64 segments, and an IP packet holds them all until it is split.
constexpr std::uint16_t most_segments = 64;
constexpr std::size_t largest_batch = 65'000;

}  // namespace

/// Hands out a gather list piece by piece.
class Sender::Cursor {
 public:
  explicit Cursor(const Segments& list) : segment_(list.begin()) {}

  bool copy(std::byte* to, std::uint32_t length) {
    while (length > 0) {
      const std::uint32_t count = std::min(length, segment_->length - offset_);
      if (!drain(to, segment_->part(offset_, count))) return false;
      to += count;
      length -= count;
      skip(count);
    }
    return true;
  }

  /// Null, with nothing taken, unless they lie together in ordinary memory. `length` is not 0.
  const std::byte* take_plain(std::uint32_t length) {
    if (segment_->backing != nullptr || segment_->length - offset_ < length) return nullptr;
    const std::byte* const bytes = segment_->data + offset_;
    skip(length);
    return bytes;
  }

 private:
  void skip(std::uint32_t count) {
    offset_ += count;
    if (offset_ != segment_->length) return;
    ++segment_;
    offset_ = 0;
  }

  const Segment* segment_;
  std::uint32_t offset_ = 0;
};

Sent Sender::add(const Destination& to, const Run& run, const Segments& payload) {
  Cursor source(payload);
  if (run.length <= run.mtu) {
    const Sent::Outcome outcome = add_packet(to, run, source);
    return {outcome, outcome == Sent::taken ? run.length : 0};
  }
  for (std::uint32_t index = 0; index < run.packets(); ++index) {
    if (const Sent::Outcome outcome = add_packet(to, run.packet(index), source);
        outcome != Sent::taken)
      return {index != 0 ? Sent::taken : outcome, index * run.mtu};
  }
  return {Sent::taken, run.length};
}

Sent::Outcome Sender::add_packet(const Destination& to, const Run& packet, Cursor& source) {
  const wire::PacketLayout layout(packet);
  Batch* const batch = batch_for(to, layout.size());
  if (batch == nullptr) return Sent::blocked;
  const std::span bytes(&buffer_[used_], layout.size());
  const bool full_and_bare =
      packet.length == packet.mtu && layout.payload_offset() == wire::bth_size;
  const std::byte* const plain = full_and_bare ? source.take_plain(packet.length) : nullptr;
  if (plain == nullptr && !source.copy(bytes.data() + layout.payload_offset(), packet.length)) {
    if (batch->segments == 0) --count_;
    return Sent::fault;
  }
  layout.write(bytes.data(), packet);
  const SendingSocket& socket = transmitter_.socket();
  const wire::Envelope envelope{to.source, to.address, socket.port, batch->segments};
  if (plain != nullptr) {
    wire::fill_and_seal(envelope, bytes, plain);
  } else {
    wire::seal(envelope, bytes);
  }
  used_ += bytes.size();
  batch->size += bytes.size();
  batch->open = ++batch->segments < most_segments && bytes.size() == batch->segment_size &&
                socket.segments && packet.dest_qp != wire::management_qpn;
  return Sent::taken;
}

Batch* Sender::batch_for(const Destination& to, std::size_t size) {
  if (count_ != 0 && used_ + size <= buffer_size) {
    Batch& last = batches_[count_ - 1];
    if (last.open && size <= last.segment_size && last.size + size <= largest_batch &&
        last.to == to)
      return &last;
  }
  // A batch is not begun where it could not grow, and what is ready goes while more is built.
  const bool crowded =
      count_ == batches_.size() ||
      used_ + (transmitter_.socket().segments ? largest_batch : size) > buffer_size;
  if (crowded && !flush()) return nullptr;
  return &(batches_[count_++] = {.to = to,
                                 .bytes = &buffer_[used_],
                                 .segment_size = static_cast<std::uint16_t>(size)});
}

bool Sender::send_batches() {
  while (sent_ < count_) {
    const Result<std::size_t> sent =
        transmitter_.send(std::span(batches_).subspan(sent_, count_ - sent_));
    if (sent) {
      sent_ += *sent;
      continue;
    }
    const int error = sent.error().value;
    if (error == EAGAIN) return false;
    // The batch is lost, as it could be on any network.
    const Batch& batch = batches_[sent_++];
    refused_address_ = batch.to.address;
    refusal_ = error == EINVAL && batch.segments > 1 ? EMSGSIZE : error;
    host_.counters.send_discards += batch.segments;
  }
  used_ = sent_ = count_ = 0;
  return true;
}

}  // namespace weft::link::udp
