#include "debug/capture.hpp"

#include <algorithm>

#include "inspect/explain.hpp"
#include "wire/field.hpp"
#include "wire/grh.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace weft::debug {
namespace {

using wire::FieldAt;

constexpr std::size_t ethernet_header_size = 14;
constexpr std::uint16_t roce_source_port = 0xC000;

/// Of a UDP datagram or a TCP segment, whose own field is still zero. IPv4's pseudo-header has the
/// same sum as one of mapped addresses, since 0xFFFF counts for nothing.
std::uint16_t transport_checksum(const wire::Route& route, std::span<const std::byte> body,
                                 std::uint8_t protocol) {
  std::uint64_t sum = body.size() + protocol;
  for (const IpAddress* address : {&route.source, &route.destination})
    sum += wire::sum_of_words(std::as_bytes(std::span(address->bytes)));
  const std::uint16_t checksum = wire::checksum_of(sum + wire::sum_of_words(body));
  return checksum == 0 && protocol == IPPROTO_UDP ? 0xFFFF : checksum;
}

}  // namespace

std::span<std::byte> Capture::begin_frame(const wire::Route& route, std::size_t size,
                                          std::uint8_t protocol) {
  const bool v4 = route.destination.is_v4();
  frame_.assign(
      ethernet_header_size + (v4 ? wire::ipv4_header_size : wire::ipv6_header_size) + size,
      std::byte{});
  FieldAt<12, 16>::set(frame_.data(), v4 ? 0x0800 : 0x86DD);
  wire::write_ip_header(&frame_[ethernet_header_size], route, size, 0, protocol);
  return std::span(frame_).last(size);
}

void Capture::add(wire::Route route, const wire::Run& run, const std::byte* payload,
                  std::string_view comment) {
  // The local link needs no addresses, or may have two that no IP header could join.
  if (route.global == 0) route.destination = loopback_address(AF_INET);
  if (route.global == 0 || route.source.is_v4() != route.destination.is_v4())
    route.source = loopback_address(route.destination.is_v4() ? AF_INET : AF_INET6);
  if (route.hop_limit == 0) route.hop_limit = wire::usual_hop_limit;

  for (std::uint32_t index = 0; index < run.packets(); ++index) {
    const wire::Run packet = run.packet(index);
    const wire::PacketLayout layout(packet);
    const std::span<std::byte> datagram =
        begin_frame(route, wire::udp_header_size + layout.size(), IPPROTO_UDP);
    const std::span<std::byte> body = datagram.subspan(wire::udp_header_size);
    std::copy_n(payload + index * run.mtu, packet.length, &body[layout.payload_offset()]);
    layout.write(body.data(), packet);
    wire::seal({route.source, route.destination, roce_source_port}, body);
    const wire::FieldWriter header{datagram.data()};
    header.field<0, 16>(roce_source_port);
    header.field<2, 16>(wire::roce_port);
    header.field<4, 16>(datagram.size());
    header.field<6, 16>(transport_checksum(route, datagram, IPPROTO_UDP));
    if (!failed_) file_.add(frame_, comment);
  }
}

void Capture::add(const TcpSegment& segment, std::span<const std::byte> payload) {
  const wire::Route route{.source = segment.source.ip,
                          .destination = segment.destination.ip,
                          .hop_limit = wire::usual_hop_limit};
  const bool opening = (segment.flags & TcpSegment::syn) != 0;
  const std::size_t header_size = opening ? 24 : 20;
  const std::span<std::byte> body = begin_frame(route, header_size + payload.size(), IPPROTO_TCP);
  std::copy(payload.begin(), payload.end(), body.begin() + header_size);
  const wire::FieldWriter header{body.data()};
  header.field<0, 16>(segment.source.port);
  header.field<2, 16>(segment.destination.port);
  header.field<4, 32>(segment.sequence);
  header.field<8, 32>(segment.acknowledged);
  header.field<12, 4>(header_size / 4);
  header.field<13, 8>(segment.flags);
  header.field<14, 16>(UINT16_MAX);
  constexpr std::uint32_t largest_window_scale = 0x01'03'03'0E;
  if (opening) header.field<20, 32>(largest_window_scale);
  header.field<16, 16>(transport_checksum(route, body, IPPROTO_TCP));
  if (!failed_) file_.add(frame_);
}

void Capture::flush() {
  if (const Status written = file_.flush(); !written) {
    failed_ = true;
    inspect::explain("the capture ends here: {}", errno_text(written.error().value));
  }
}

void Capture::mark(std::uint64_t key) {
  if (marks_.insert(key).second) file_.set_mark(key, true);
}

void Capture::unmark(std::uint64_t key) {
  if (marks_.erase(key) != 0) file_.set_mark(key, false);
}

bool Capture::is_marked(std::uint64_t key) const {
  return marks_.contains(key) || file_.has_foreign_mark(key);
}

}  // namespace weft::debug
