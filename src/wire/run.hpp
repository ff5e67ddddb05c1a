// The headers of a run: consecutive packets of one message. One packet is a run of one.
#pragma once

#include <bit>
#include <cstdint>

#include "base/ip_address.hpp"
#include "wire/numbers.hpp"

namespace weft::wire {

enum class Service : std::uint8_t { rc, uc, ud, xrc };

enum class Operation : std::uint8_t {
  send,
  write,
  read,
  compare_swap,
  fetch_add,
  atomic_write,
  // Responses:
  read_response,
  acknowledge,
  atomic_acknowledge,
};

constexpr bool is_reliable(Service service) {
  return service == Service::rc || service == Service::xrc;
}
constexpr bool is_response(Operation operation) { return operation >= Operation::read_response; }

/// The AETH syndrome.
struct Syndrome {
  std::uint8_t value;

  static constexpr Syndrome receiver_not_ready(std::uint8_t timer) {
    return {static_cast<std::uint8_t>(0x20 | timer)};
  }
  constexpr bool is_ack() const { return value < 0x20; }
  constexpr bool is_rnr() const { return value >> 5 == 1; }
  constexpr std::uint8_t rnr_timer() const { return value & 0x1F; }
  friend constexpr bool operator==(Syndrome, Syndrome) = default;
};
inline constexpr Syndrome ack_without_credits{0x1F};
inline constexpr Syndrome nak_sequence{0x60};
inline constexpr Syndrome nak_invalid_request{0x61};
inline constexpr Syndrome nak_access{0x62};
inline constexpr Syndrome nak_operation{0x63};
/// A reserved code, for the local link alone: a payload by reference could not be fetched.
inline constexpr Syndrome nak_resend{0x7F};

struct Reth {
  std::uint64_t address;
  std::uint32_t key;
  std::uint32_t length;  // of the whole message
};

/// The packets that `length` bytes take; an empty message takes one. `mtu` is a power of two.
constexpr std::uint32_t packets_for(std::uint32_t length, std::uint32_t mtu) {
  return length == 0 ? 1 : ((length - 1) >> std::countr_zero(mtu)) + 1;
}

/// The fields are in order of how often they are needed: the local link sends only a prefix.
struct Run {
  enum Flag : std::uint8_t {
    first = 1,
    last = 2,
    // These describe the last packet of the run.
    ack_request = 4,
    solicited = 8,
    with_immediate = 16,
    with_invalidate = 32,
    // Not on the wire: so much is unacknowledged that this run may wait for company.
    deep_in_flight = 64,
  };

  Service service;
  Operation operation;
  std::uint8_t flags;
  Syndrome syndrome;
  Qpn dest_qp;
  Psn psn;
  std::uint32_t length;     // of the payload
  std::uint32_t immediate;  // immediate data as it lies in memory, or the key to invalidate
  std::uint32_t msn;
  std::uint32_t srq;  // XRC only
  std::uint32_t mtu;  // the payload of every packet but the last

  Reth reth;
  std::uint64_t operand;  // swap or add; in an atomic acknowledgement, the original value
  std::uint64_t compare;
  Qpn source_qp;  // reaches the peer on UD only
  std::uint32_t qkey;

  constexpr bool has(Flag flag) const { return (flags & flag) != 0; }
  constexpr std::uint32_t packets() const { return packets_for(length, mtu); }

  /// Keeps the first `bytes`, which are whole packets unless they are everything.
  constexpr void shorten_to(std::uint32_t bytes) {
    if (bytes == length) return;
    length = bytes;
    flags &= first;
  }

  /// Drops the first `count` packets, which must leave at least one.
  constexpr void skip(std::uint32_t count) {
    psn = psn + count;
    length -= count * mtu;
    flags &= ~first;
  }

  /// One of its packets, as a run of one.
  constexpr Run packet(std::uint32_t index) const {
    Run one = *this;
    if (index != 0) one.skip(index);
    if (one.length > mtu) one.shorten_to(mtu);
    return one;
  }
};

/// Where a packet goes, or where it came from: its GRH, or the IP header that stands for one.
struct Route {
  IpAddress source;
  IpAddress destination;
  std::uint32_t flow_label;
  std::uint16_t lid;  // the destination's, on an InfiniBand link
  std::uint8_t traffic_class;
  std::uint8_t hop_limit;
  std::uint8_t service_level;
  std::uint8_t global;  // 0 on an InfiniBand link when there is no GRH
  /// Of a multicast datagram on RoCE: rail_of() the interface that carries it, or 0 for any.
  std::uint16_t rail;
};

constexpr std::uint16_t rail_of(std::uint32_t interface_index) {
  return interface_index == 0 ? 0 : (interface_index - 1) % UINT16_MAX + 1;
}

}  // namespace weft::wire
