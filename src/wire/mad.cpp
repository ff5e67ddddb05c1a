#include "wire/mad.hpp"

#include <cstring>

#include "wire/field.hpp"
#include "wire/numbers.hpp"

namespace weft::wire {
namespace {

// Base version 1, class 7, class version 2, method Send.
constexpr std::uint32_t cm_signature = 0x01'07'02'03;
using Signature = FieldAt<0, 32>;
using Transaction = FieldAt<8, 64>;
using Attribute = FieldAt<16, 16>;
using AttributeModifier = FieldAt<20, 32>;
constexpr std::size_t common_header_size = 24;

template <class Io, class Message>
void lay_out_request(const Io& io, Message& m) {
  io.template field<0, 32>(m.sender_id);
  io.template field<5, 8>(m.vendor[0]);
  io.template field<6, 8>(m.vendor[1]);
  io.template field<7, 8>(m.vendor[2]);
  io.template field<8, 64>(m.service_id);
  io.template field<16, 64>(m.guid);
  io.template field<32, 24>(m.qpn);
  io.template field<35, 8>(m.responder_resources);
  io.template field<39, 8>(m.initiator_depth);
  io.template field<43, 5>(m.remote_timeout);
  io.template field<43, 2, 5>(m.transport);
  io.template field<43, 1, 7>(m.flow_control);
  io.template field<44, 24>(m.psn);
  io.template field<47, 5>(m.local_timeout);
  io.template field<47, 3, 5>(m.retry_count);
  io.template constant<48, 16>(default_pkey);
  io.template field<50, 4>(m.mtu);
  io.template field<50, 3, 5>(m.rnr_retry_count);
  io.template field<51, 4>(m.cm_retries);
  io.template field<51, 1, 4>(m.srq);
  io.template field<51, 3, 5>(m.extended_transport);
  io.template field<52, 16>(m.sender_lid);
  io.template field<54, 16>(m.receiver_lid);
  io.bytes(56, m.sender_gid.bytes.data(), 16);
  io.bytes(72, m.receiver_gid.bytes.data(), 16);
  io.template field<88, 20>(m.flow_label);
  io.template field<92, 8>(m.traffic_class);
  io.template field<93, 8>(m.hop_limit);
  io.template field<95, 5>(m.ack_timeout);
}

template <class Io, class Message>
void lay_out_reply(const Io& io, Message& m) {
  io.template field<12, 24>(m.qpn);
  io.template field<15, 8>(m.vendor[0]);
  io.template field<16, 24>(m.xrc_target);
  io.template field<19, 8>(m.vendor[1]);
  io.template field<20, 24>(m.psn);
  io.template field<23, 8>(m.vendor[2]);
  io.template field<24, 8>(m.responder_resources);
  io.template field<25, 8>(m.initiator_depth);
  io.template field<26, 5>(m.ack_timeout);
  io.template field<26, 1, 7>(m.flow_control);
  io.template field<27, 3>(m.rnr_retry_count);
  io.template field<27, 1, 3>(m.srq);
  io.template field<28, 64>(m.guid);
}

/// Each field is declared here once, for both directions.
template <class Io, class Message>
void lay_out(const Io& io, Message& m) {
  const std::size_t private_size = private_data_size(m.kind);
  io.bytes(sizeof(Mad) - common_header_size - private_size, m.private_data.data(), private_size);
  if (m.kind > CmKind::request && m.kind < CmKind::lookup_request) {
    io.template field<0, 32>(m.sender_id);
    io.template field<4, 32>(m.receiver_id);
  }
  switch (m.kind) {
    case CmKind::request:
      return lay_out_request(io, m);
    case CmKind::reply:
      return lay_out_reply(io, m);
    case CmKind::receipt:
      io.template field<8, 2>(m.about);
      return io.template field<9, 5>(m.remote_timeout);
    case CmKind::reject:
      io.template field<8, 2>(m.about);
      io.template field<10, 16>(m.reason);
      // A timeout names its sender by GUID, since the receiver's id may not be known yet.
      if (m.reason != reject_timeout) return;
      io.template constant<9, 7>(sizeof m.guid);
      return io.template field<12, 64>(m.guid);
    case CmKind::disconnect_request:
      return io.template field<8, 24>(m.qpn);
    case CmKind::lookup_request:
      io.template field<0, 32>(m.sender_id);
      io.template constant<4, 16>(default_pkey);
      return io.template field<8, 64>(m.service_id);
    case CmKind::lookup_reply:
      io.template field<0, 32>(m.receiver_id);
      io.template field<4, 8>(m.reason);
      io.template field<8, 24>(m.qpn);
      io.template field<12, 64>(m.service_id);
      return io.template field<20, 32>(m.qkey);
    case CmKind::ready:
    case CmKind::disconnect_reply:
      return;
  }
}

namespace addresses {
using Version = FieldAt<0, 8>;
using IpVersion = FieldAt<1, 4>;
using SourcePort = FieldAt<2, 16>;
constexpr std::size_t source = 4;
constexpr std::size_t destination = 20;
// Unlike in a GID, an IPv4 address follows twelve zero bytes.
constexpr std::size_t v4_offset = 12;
}  // namespace addresses

}  // namespace

std::size_t private_data_size(CmKind kind) {
  constexpr std::array<std::size_t, 9> sizes{92, 222, 148, 196, 224, 220, 224, 216, 136};
  return sizes[static_cast<std::size_t>(kind) - static_cast<std::size_t>(CmKind::request)];
}

std::string_view name_of_port_space(std::uint64_t space) {
  switch (space) {
    case 0x0106:
      return "tcp";
    case 0x0111:
      return "udp";
    case 0x013F:
      return "ib";
    case 0x0002:
      return "ipoib";
    default:
      return "unknown";
  }
}

Mad encode(const CmMessage& message) {
  Mad mad{};
  Signature::set(mad.data(), cm_signature);
  Transaction::set(mad.data(), message.transaction);
  Attribute::set(mad.data(), static_cast<std::uint16_t>(message.kind));
  AttributeModifier::set(mad.data(), message.vendor_options);
  lay_out(FieldWriter{&mad[common_header_size]}, message);
  return mad;
}

Result<CmMessage, MadError> parse_mad(std::span<const std::byte> bytes) {
  if (bytes.size() != sizeof(Mad)) return fail(MadError::wrong_size);
  // The bytes may lie in memory that their sender can still change.
  Mad mad;
  std::memcpy(mad.data(), bytes.data(), mad.size());
  if (Signature::get(mad.data()) != cm_signature) return fail(MadError::not_for_cm);
  CmMessage message{.kind = CmKind{Attribute::get(mad.data())},
                    .transaction = Transaction::get(mad.data()),
                    .vendor_options = AttributeModifier::get(mad.data())};
  if (message.kind < CmKind::request || message.kind > CmKind::lookup_reply)
    return fail(MadError::unknown_kind);
  lay_out(FieldReader{&mad[common_header_size]}, message);
  return message;
}

void CmAddresses::store(CmMessage& request) const {
  std::byte* const header = request.private_data.data();
  const bool v4 = destination.is_v4();
  const std::size_t skip = v4 ? addresses::v4_offset : 0;
  addresses::IpVersion::set(header, v4 ? 4 : 6);
  addresses::SourcePort::set(header, source.port);
  std::memcpy(header + addresses::source + skip, &source.ip.bytes[skip], 16 - skip);
  std::memcpy(header + addresses::destination + skip, &destination.bytes[skip], 16 - skip);
}

std::optional<CmAddresses> CmAddresses::from(const CmMessage& request) {
  const std::byte* const header = request.private_data.data();
  const int version = addresses::IpVersion::get(header);
  if (addresses::Version::get(header) != 0 || (version != 4 && version != 6)) return std::nullopt;
  const auto ip_at = [&](std::size_t offset) {
    return version == 4 ? IpAddress::from_v4(header + offset + addresses::v4_offset)
                        : IpAddress::from_bytes(header + offset);
  };
  return CmAddresses{{ip_at(addresses::source), addresses::SourcePort::get(header)},
                     ip_at(addresses::destination)};
}

}  // namespace weft::wire
