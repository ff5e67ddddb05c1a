// The InfiniBand transport's numbers.
#pragma once

#include <chrono>
#include <cstdint>

namespace weft::wire {

inline constexpr std::uint32_t mask24 = 0xFF'FFFF;

/// A packet sequence number: 24 bits that wrap, so it has differences but no order.
struct Psn {
  std::uint32_t value;

  friend constexpr bool operator==(Psn, Psn) = default;
  friend constexpr Psn operator+(Psn psn, std::uint32_t count) {
    return {(psn.value + count) & mask24};
  }
  friend constexpr std::int32_t operator-(Psn a, Psn b) {
    return static_cast<std::int32_t>((a.value - b.value) << 8) >> 8;
  }
  constexpr Psn previous() const { return *this + mask24; }
};
static_assert(Psn{0} - Psn{mask24} == 1);
static_assert(Psn{0}.previous() == Psn{mask24});

/// Which process on a host. It is the high bits of each QP number, SRQ number and CM id.
enum class Slot : std::uint32_t {};
inline constexpr std::uint32_t slot_count = 1024;
inline constexpr std::uint32_t qps_per_slot = (mask24 + 1) / slot_count;

/// Consecutive QP numbers of one slot, which all belong to one engine.
enum class Block : std::uint32_t {};
inline constexpr std::uint32_t qps_per_block = 1024;
inline constexpr std::uint32_t blocks_per_slot = qps_per_slot / qps_per_block;
inline constexpr std::uint32_t block_count = slot_count * blocks_per_slot;

constexpr Block first_block_of(Slot slot) {
  return Block{static_cast<std::uint32_t>(slot) * blocks_per_slot};
}
constexpr Slot slot_of(Block block) {
  return Slot{static_cast<std::uint32_t>(block) / blocks_per_slot};
}

struct Qpn {
  std::uint32_t value;

  static constexpr Qpn in(Slot slot, std::uint32_t index) {
    return {static_cast<std::uint32_t>(slot) * qps_per_slot + index};
  }
  constexpr Slot slot() const { return Slot{value / qps_per_slot % slot_count}; }
  constexpr Block block() const { return Block{value / qps_per_block % block_count}; }
  constexpr std::uint32_t index() const { return value % qps_per_slot; }
  friend constexpr bool operator==(Qpn, Qpn) = default;
};
inline constexpr Qpn management_qpn{1};
inline constexpr Qpn multicast_qpn{mask24};
inline constexpr std::uint32_t management_qkey = 0x8001'0000;
inline constexpr std::uint16_t default_pkey = 0xFFFF;

inline constexpr std::uint32_t largest_message = 1U << 30;
inline constexpr std::uint32_t largest_mtu = 4096;

/// The bytes for an MTU code of 1 to 5.
constexpr std::uint32_t mtu_bytes(int code) { return 128U << code; }

/// The encoding of ACK and CM timeouts: 4.096 µs times a power of two.
constexpr std::chrono::nanoseconds timeout_for(std::uint8_t code) {
  return std::chrono::nanoseconds{std::int64_t{4096} << (code & 31)};
}

/// How long an RNR NAK asks the requester to wait: 10, 20, 30, 40, 60, 80, 120 µs and so on,
/// with code 0 as the last and longest step.
constexpr std::chrono::microseconds rnr_delay_for(std::uint8_t code) {
  const int step = code == 0 ? 32 : code;
  if (step == 1) return std::chrono::microseconds{10};
  return std::chrono::microseconds{(step % 2 == 0 ? 20 : 30) << (step / 2 - 1)};
}
static_assert(rnr_delay_for(0).count() == 655'360 && rnr_delay_for(12).count() == 640 &&
              rnr_delay_for(31).count() == 491'520 && rnr_delay_for(3).count() == 30);

}  // namespace weft::wire
