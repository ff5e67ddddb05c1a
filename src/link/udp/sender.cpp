#include "link/udp/sender.hpp"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "wire/icrc.hpp"

namespace weft::link::udp {
namespace {

using transport::Sent;
using wire::Run;

// Older kernels take 64 segments, and an IP packet holds them all until it is split.
constexpr std::uint16_t most_segments = 64;
constexpr std::size_t largest_batch = 65'000;

/// Hands out a gather list piece by piece.
class Cursor {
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

/// What a message for the kernel points at.
struct Message {
  template <class T>
  void add_control(msghdr& header, int level, int type, const T& value) {
    auto* const entry = reinterpret_cast<cmsghdr*>(&control[header.msg_controllen]);
    std::memset(entry, 0, CMSG_SPACE(sizeof value));
    entry->cmsg_len = CMSG_LEN(sizeof value);
    entry->cmsg_level = level;
    entry->cmsg_type = type;
    std::memcpy(CMSG_DATA(entry), &value, sizeof value);
    header.msg_controllen += CMSG_SPACE(sizeof value);
  }

  void describe(msghdr& header, const Destination& to, iovec bytes, std::uint16_t segment_size) {
    data = bytes;
    header = {&address,
              SocketAddress{to.address, wire::roce_port, to.interface_index}.store(address),
              &data,
              1,
              control.data(),
              0,
              0};
    const bool v4 = to.address.is_v4();
    const int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    // The source is fixed, because the ICRC covers it and the peer checks it against our GID.
    if (v4) {
      in_pktinfo source{.ipi_ifindex = static_cast<int>(to.interface_index)};
      std::memcpy(&source.ipi_spec_dst, to.source.v4_bytes(), sizeof source.ipi_spec_dst);
      add_control(header, level, IP_PKTINFO, source);
    } else {
      in6_pktinfo source{.ipi6_ifindex = to.interface_index};
      std::memcpy(&source.ipi6_addr, to.source.bytes.data(), sizeof source.ipi6_addr);
      add_control(header, level, IPV6_PKTINFO, source);
    }
    // Weft does not answer congestion marks, so it must not claim ECN.
    constexpr std::uint32_t ecn_bits = 3;
    if (const std::uint32_t service = to.traffic_class & ~ecn_bits; service != 0)
      add_control(header, level, v4 ? IP_TOS : IPV6_TCLASS, service);
    if (to.hop_limit != 0) add_control(header, level, v4 ? IP_TTL : IPV6_HOPLIMIT, to.hop_limit);
    if (bytes.iov_len > segment_size) add_control(header, IPPROTO_UDP, UDP_SEGMENT, segment_size);
  }

  sockaddr_storage address;
  iovec data;
  alignas(cmsghdr) std::array<std::byte, 128> control;
};

}  // namespace

Sent Sender::add(const Destination& to, const Run& run, const Segments& payload) {
  Cursor source(payload);
  for (Run rest = run;; rest.skip(1)) {
    Run packet = rest;
    packet.shorten_to(std::min(rest.length, rest.mtu));
    const wire::PacketLayout layout(packet);
    Batch* const batch = batch_for(to, layout.size());
    const std::uint32_t done = run.length - rest.length;
    std::byte* const bytes = &buffer_[used_];
    const bool bare = packet.length == rest.mtu && layout.payload_offset() == wire::bth_size;
    const std::byte* const plain =
        batch != nullptr && bare ? source.take_plain(packet.length) : nullptr;
    if (batch == nullptr ||
        (plain == nullptr && !source.copy(bytes + layout.payload_offset(), packet.length))) {
      if (batch != nullptr && batch->segments == 0) --count_;
      return done != 0 ? Sent{Sent::taken, done}
                       : Sent{batch == nullptr ? Sent::blocked : Sent::fault};
    }
    layout.write(bytes, packet);
    const wire::Envelope envelope{to.source, to.address, socket_.port, batch->segments};
    if (plain != nullptr) {
      wire::fill_and_seal(envelope, {bytes, layout.size()}, plain);
    } else {
      wire::seal(envelope, {bytes, layout.size()});
    }
    used_ += layout.size();
    batch->size += layout.size();
    batch->open = ++batch->segments < most_segments && layout.size() == batch->segment_size &&
                  socket_.segments && packet.dest_qp != wire::management_qpn;
    if (packet.length == rest.length) return {Sent::taken, run.length};
  }
}

Sender::Batch* Sender::batch_for(const Destination& to, std::size_t size) {
  if (count_ != 0 && used_ + size <= buffer_size) {
    Batch& last = batches_[count_ - 1];
    if (last.open && size <= last.segment_size && last.size + size <= largest_batch &&
        last.to == to)
      return &last;
  }
  // A batch is not begun where it could not grow, and what is ready goes while more is built.
  const bool crowded =
      count_ == most_batches || used_ + (socket_.segments ? largest_batch : size) > buffer_size;
  if (crowded && !flush()) return nullptr;
  return &(batches_[count_++] = {.to = to, .start = used_, .segment_size = size});
}

bool Sender::send_batches() {
  std::array<Message, most_batches> messages;
  std::array<mmsghdr, most_batches> headers;
  for (std::size_t index = sent_; index < count_; ++index) {
    const Batch& batch = batches_[index];
    messages[index].describe(headers[index].msg_hdr, batch.to, {&buffer_[batch.start], batch.size},
                             batch.segment_size);
  }
  while (sent_ < count_) {
    // The raw call is no cancellation point.
    const long sent = syscall(SYS_sendmmsg, socket_.socket.number(), &headers[sent_],
                              count_ - sent_, MSG_DONTWAIT);
    if (sent > 0) {
      sent_ += sent;
      continue;
    }
    if (errno == EAGAIN) return false;
    // The batch is lost, as it could be on any network. EIO says that the device cannot segment.
    const Batch& batch = batches_[sent_++];
    if (errno == EIO) socket_.segments = false;
    refused_address_ = batch.to.address;
    refusal_ = errno == EINVAL && batch.segments > 1 ? EMSGSIZE : errno;
    host_.counters.send_discards += batch.segments;
  }
  used_ = sent_ = count_ = 0;
  return true;
}

}  // namespace weft::link::udp
