#include "link/udp/receiver.hpp"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "base/newer_linux.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {
namespace {

template <class T>
T value_of(const cmsghdr* control) {
  T value{};
  std::memcpy(&value, CMSG_DATA(control), sizeof value);
  return value;
}

}  // namespace

bool Receiver::read(const Descriptor& socket, int flags) {
  // After an empty read the next datagram is probably alone, and looking for a second delays it.
  const unsigned wanted = count_ == 0 ? 1 : most_;
  for (unsigned index = 0; index < wanted; ++index) {
    Slot& slot = slots_[index];
    slot.data = {&buffers_[index * datagram_room], datagram_room};
    messages_[index].msg_hdr = {&slot.source,        sizeof slot.source,  &slot.data, 1,
                                slot.control.data(), slot.control.size(), 0};
  }
  // The raw calls are no cancellation points.
  flags |= MSG_DONTWAIT;
  if (wanted == 1) {
    const long size = syscall(SYS_recvmsg, socket.number(), &messages_[0].msg_hdr, flags);
    count_ = size >= 0 ? 1 : 0;
    messages_[0].msg_len = size;
  } else {
    count_ = std::max(
        0L, syscall(SYS_recvmmsg, socket.number(), messages_.data(), wanted, flags, nullptr));
  }
  cursor_.opened = 0;
  open_next_datagram();
  return count_ != 0;
}

void Receiver::open_next_datagram() {
  for (; cursor_.rest.empty() && cursor_.opened < count_; ++cursor_.opened) {
    msghdr& header = messages_[cursor_.opened].msg_hdr;
    const SocketAddress source =
        SocketAddress::from(static_cast<sockaddr*>(header.msg_name)).value_or(SocketAddress{});
    cursor_.rest = {&buffers_[cursor_.opened * datagram_room], messages_[cursor_.opened].msg_len};
    cursor_.segment_size = cursor_.rest.size();
    cursor_.envelope = {.source = source.ip, .source_port = source.port};
    for (cmsghdr* control = CMSG_FIRSTHDR(&header); control != nullptr;
         control = CMSG_NXTHDR(&header, control)) {
      const auto is = [&](int level, int type) {
        return control->cmsg_level == level && control->cmsg_type == type;
      };
      if (is(IPPROTO_UDP, UDP_GRO) && value_of<int>(control) > 0) {
        cursor_.segment_size = value_of<int>(control);
        cursor_.is_pair = cursor_.rest.size() == cursor_.segment_size + wire::ack_size &&
                          cursor_.segment_size >= wire::ack_size &&
                          wire::is_reliable_ack(&cursor_.rest[cursor_.segment_size]) &&
                          !wire::is_response(cursor_.rest.data());
      } else if (is(IPPROTO_IPV6, IPV6_PKTINFO)) {
        const in6_addr address = value_of<in6_pktinfo>(control).ipi6_addr;
        cursor_.envelope.destination = IpAddress::from_bytes(&address);
      } else if (is(IPPROTO_IP, IP_PKTINFO)) {
        const in_addr address = value_of<in_pktinfo>(control).ipi_addr;
        cursor_.envelope.destination = IpAddress::from_v4(&address);
      } else if (is(IPPROTO_IP, IP_TOS)) {
        cursor_.envelope.traffic_class = value_of<std::uint8_t>(control);
      } else if (is(IPPROTO_IPV6, IPV6_TCLASS)) {
        cursor_.envelope.traffic_class = value_of<int>(control);
      } else if (is(IPPROTO_IP, IP_TTL) || is(IPPROTO_IPV6, IPV6_HOPLIMIT)) {
        cursor_.envelope.hop_limit = value_of<int>(control);
      }
    }
  }
}

Receiver::Arrival Receiver::next() {
  if (std::exchange(cursor_.is_pair, false)) {
    Arrival ack{cursor_.envelope, cursor_.rest.last(wire::ack_size), true};
    ++ack.envelope.identification;
    cursor_.rest = cursor_.rest.first(cursor_.segment_size);
    return ack;
  }
  const Arrival arrival{cursor_.envelope,
                        cursor_.rest.first(std::min(cursor_.segment_size, cursor_.rest.size()))};
  cursor_.rest = cursor_.rest.subspan(arrival.packet.size());
  ++cursor_.envelope.identification;
  open_next_datagram();
  return arrival;
}

}  // namespace weft::link::udp
