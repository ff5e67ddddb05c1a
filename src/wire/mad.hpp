// The InfiniBand connection manager's messages, as management datagrams for QP 1.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "base/ip_address.hpp"
#include "base/result.hpp"
#include "wire/run.hpp"

namespace weft::wire {

using Mad = std::array<std::byte, 256>;

/// The datagram that carries one.
inline constexpr Run management_run{.service = Service::ud,
                                    .operation = Operation::send,
                                    .flags = Run::first | Run::last,
                                    .dest_qp = management_qpn,
                                    .length = sizeof(Mad),
                                    .mtu = sizeof(Mad),
                                    .source_qp = management_qpn,
                                    .qkey = management_qkey};

enum class CmKind : std::uint16_t {
  request = 0x10,
  receipt = 0x11,  // MRA: "received; wait longer"
  reject = 0x12,
  reply = 0x13,
  ready = 0x14,  // RTU
  disconnect_request = 0x15,
  disconnect_reply = 0x16,
  lookup_request = 0x17,  // SIDR
  lookup_reply = 0x18,
};

/// The fields of all kinds; each kind has only some of them on the wire.
struct CmMessage {
  enum About : std::uint8_t { about_request, about_reply, about_other };

  CmKind kind{};
  std::uint64_t transaction = 0;
  std::uint32_t sender_id = 0;
  std::uint32_t receiver_id = 0;
  std::uint64_t service_id = 0;
  std::uint64_t guid = 0;
  std::uint32_t qkey = 0;
  std::uint32_t qpn = 0;
  std::uint32_t psn = 0;  // what the sender expects to receive
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t remote_timeout = 0;  // in a receipt, how much longer to wait
  std::uint8_t local_timeout = 0;
  std::uint8_t cm_retries = 0;
  std::uint8_t transport = 0;           // 0 for RC, 1 for UC, and 3 for the next
  std::uint8_t extended_transport = 0;  // 1 for XRC
  std::uint32_t xrc_target = 0;         // in a reply, in place of `qpn`
  std::uint8_t flow_control = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry_count = 0;
  std::uint8_t srq = 0;
  std::uint8_t mtu = 0;
  std::uint16_t sender_lid = 0;
  std::uint16_t receiver_lid = 0;
  IpAddress sender_gid{};
  IpAddress receiver_gid{};
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t ack_timeout = 0;
  // Enhanced connection establishment (ECE): a vendor's OUI, and options that only it knows.
  std::array<std::uint8_t, 3> vendor{};
  std::uint32_t vendor_options = 0;
  std::uint8_t about = 0;
  std::uint16_t reason = 0;  // of a reject; the status of a lookup reply
  std::array<std::byte, 224> private_data{};
};

enum RejectReason : std::uint16_t {
  reject_timeout = 4,
  reject_invalid_id = 6,
  reject_no_listener = 8,
  reject_invalid_transport = 9,
  reject_invalid_mtu = 26,
  reject_by_program = 28,
  reject_vendor_option = 35,
};
enum LookupStatus : std::uint16_t { lookup_found, lookup_unsupported, lookup_rejected };

std::size_t private_data_size(CmKind kind);

/// Weft's communication ids have their process's slot in the high bits, as QP numbers do.
inline constexpr int bits_below_slot_in_id = 32 - std::countr_zero(slot_count);
constexpr Slot slot_of_id(std::uint32_t id) { return Slot{id >> bits_below_slot_in_id}; }

/// A service id is a port space above a port.
std::string_view name_of_port_space(std::uint64_t space);

enum class MadError { wrong_size, not_for_cm, unknown_kind };
Mad encode(const CmMessage& message);
Result<CmMessage, MadError> parse_mad(std::span<const std::byte> bytes);

/// What rdma_cm puts first in the private data of a request, to name the IP addresses.
struct CmAddresses {
  static constexpr std::size_t size = 36;

  SocketAddress source;
  IpAddress destination;

  void store(CmMessage& request) const;
  static std::optional<CmAddresses> from(const CmMessage& request);
};

}  // namespace weft::wire
