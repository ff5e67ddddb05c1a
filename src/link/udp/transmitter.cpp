#include "link/udp/transmitter.hpp"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/ip_socket.hpp"
#include "base/newer_linux.hpp"

namespace weft::link::udp {

/// What a message for the kernel points at.
class Transmitter::Message {
 public:
  void describe(msghdr& header, const Batch& batch, const Transmitter& sender) {
    const Destination& to = batch.to;
    data_ = {batch.bytes, batch.size};
    header = {.msg_name = &address_,
              .msg_namelen =
                  SocketAddress{to.address, sender.to_port_, to.interface_index}.store(address_),
              .msg_iov = &data_,
              .msg_iovlen = 1,
              .msg_control = control_.data()};
    const bool v4 = to.address.is_v4();
    const int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    if (!sender.has_usual_source(to)) add_source(header, to);
    const Settings wanted = settings_for(batch);
    const Settings& usual = sender.settings_;
    if (wanted.service != usual.service)
      add(header, level, v4 ? IP_TOS : IPV6_TCLASS, wanted.service);
    // The socket's hop limit does not hold for multicast.
    if (wanted.hop_limit != (to.address.is_multicast() ? 0 : usual.hop_limit))
      add(header, level, v4 ? IP_TTL : IPV6_HOPLIMIT, wanted.hop_limit);
    if (wanted.segment_size != usual.segment_size)
      add(header, IPPROTO_UDP, UDP_SEGMENT, wanted.segment_size);
  }

 private:
  template <class T>
  void add(msghdr& header, int level, int type, const T& value) {
    auto* const entry = reinterpret_cast<cmsghdr*>(&control_[header.msg_controllen]);
    std::memset(entry, 0, CMSG_SPACE(sizeof value));
    entry->cmsg_len = CMSG_LEN(sizeof value);
    entry->cmsg_level = level;
    entry->cmsg_type = type;
    std::memcpy(CMSG_DATA(entry), &value, sizeof value);
    header.msg_controllen += CMSG_SPACE(sizeof value);
  }

  void add_source(msghdr& header, const Destination& to) {
    if (to.address.is_v4()) {
      in_pktinfo source{.ipi_ifindex = static_cast<int>(to.interface_index)};
      std::memcpy(&source.ipi_spec_dst, to.source.v4_bytes(), sizeof source.ipi_spec_dst);
      add(header, IPPROTO_IP, IP_PKTINFO, source);
    } else {
      in6_pktinfo source{.ipi6_ifindex = to.interface_index};
      std::memcpy(&source.ipi6_addr, to.source.bytes.data(), sizeof source.ipi6_addr);
      add(header, IPPROTO_IPV6, IPV6_PKTINFO, source);
    }
  }

  sockaddr_storage address_;
  iovec data_;
  alignas(cmsghdr) std::array<std::byte, 128> control_;
};

// Weft does not answer congestion marks, so it must not claim ECN.
Transmitter::Settings Transmitter::settings_for(const Batch& batch) {
  constexpr std::uint32_t ecn_bits = 3;
  return {batch.to.traffic_class & ~ecn_bits, batch.to.hop_limit,
          batch.segments > 1 ? batch.segment_size : std::uint16_t{0}};
}

// The source is never left to the kernel, because the ICRC covers it and the peer checks it against
// our GID.
bool Transmitter::has_usual_source(const Destination& to) const {
  return to.source == socket_.source && to.interface_index == 0;
}

Result<std::size_t> Transmitter::send(std::span<const Batch> batches) {
  constexpr std::uint32_t streak_to_adopt = 32;
  const Batch& first = batches.front();
  bool plain = false;
  if (batches.size() == 1 && has_usual_source(first.to) && !first.to.address.is_multicast()) {
    const Settings wanted = settings_for(first);
    streak_ = std::exchange(latest_, wanted) == wanted ? streak_ + 1 : 0;
    if (streak_ == streak_to_adopt) adopt(wanted);
    plain = wanted == settings_;
  }
  const long sent = plain ? send_plainly(first) : send_described(batches);
  if (sent > 0) return sent;
  const int error = errno;
  // The device cannot segment.
  if (error == EIO) socket_.segments = false;
  return fail(error);
}

void Transmitter::adopt(const Settings& wanted) {
  const bool v4 = socket_.source.is_v4();
  const int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
  const auto change = [&](auto field, int option_level, int name, int value) {
    if (settings_.*field != wanted.*field &&
        ip_socket::set(socket_.socket, option_level, name, value))
      settings_.*field = wanted.*field;
  };
  change(&Settings::service, level, v4 ? IP_TOS : IPV6_TCLASS, static_cast<int>(wanted.service));
  change(&Settings::hop_limit, level, v4 ? IP_TTL : IPV6_UNICAST_HOPS,
         wanted.hop_limit == 0 ? -1 : static_cast<int>(wanted.hop_limit));
  change(&Settings::segment_size, IPPROTO_UDP, UDP_SEGMENT, wanted.segment_size);
}

// The raw calls are no cancellation points.
long Transmitter::send_plainly(const Batch& batch) const {
  sockaddr_storage address;
  const socklen_t size = SocketAddress{batch.to.address, to_port_}.store(address);
  const long sent = syscall(SYS_sendto, socket_.socket.number(), batch.bytes, batch.size,
                            MSG_DONTWAIT, &address, size);
  return std::min(sent, 1L);
}

long Transmitter::send_described(std::span<const Batch> batches) {
  // No control message asks for the default hop limit.
  const auto wants_default = [](const Batch& batch) { return batch.to.hop_limit == 0; };
  if (settings_.hop_limit != 0 && std::ranges::any_of(batches, wants_default)) {
    adopt({settings_.service, 0, settings_.segment_size});
    streak_ = 0;
  }
  std::array<Message, most_batches> messages;
  std::array<mmsghdr, most_batches> headers;
  for (std::size_t index = 0; index < batches.size(); ++index)
    messages[index].describe(headers[index].msg_hdr, batches[index], *this);
  return syscall(SYS_sendmmsg, socket_.socket.number(), headers.data(), batches.size(),
                 MSG_DONTWAIT);
}

}  // namespace weft::link::udp
