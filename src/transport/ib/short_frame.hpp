// The fields of a frame on the short path, one at a time. A whole wire::Run would have to be built
// in memory first, and copying it would then wait for those stores.
#pragma once

#include <cstring>

#include "transport/lane.hpp"

namespace weft::transport::ib {

/// Reads a field of shared memory exactly once.
template <class Field>
Field read_field(const std::byte* frame, std::size_t offset) {
  Field value{};
  std::memcpy(&value, frame + offset, sizeof value);
  asm("" : "+r"(value));
  return value;
}

template <class Field>
void write_field(std::byte* frame, std::size_t offset, Field value) {
  std::memcpy(frame + offset, &value, sizeof value);
}

/// A run's service, operation, flags and syndrome, as they lie in memory.
constexpr std::uint32_t kind_of(wire::Operation operation, std::uint8_t flags,
                                wire::Syndrome syndrome = wants_receipt) {
  static_assert(offsetof(wire::Run, syndrome) == 3);
  return std::bit_cast<std::uint32_t>(std::array{static_cast<std::uint8_t>(wire::Service::rc),
                                                 static_cast<std::uint8_t>(operation), flags,
                                                 syndrome.value});
}
constexpr std::uint32_t flag_in_kind(wire::Run::Flag flag) {
  return std::bit_cast<std::uint32_t>(std::array<std::uint8_t, 4>{0, 0, flag, 0});
}

inline constexpr std::uint8_t whole_message = wire::Run::first | wire::Run::last;
// A request that is declined must get an ordinary answer.
inline constexpr std::uint8_t whole_request = whole_message | wire::Run::ack_request;
inline constexpr std::uint32_t short_send = kind_of(wire::Operation::send, whole_request);
inline constexpr std::uint32_t short_write = kind_of(wire::Operation::write, whole_request);
inline constexpr std::uint32_t short_read = kind_of(wire::Operation::read, whole_request);
inline constexpr std::uint32_t short_response =
    kind_of(wire::Operation::read_response, whole_message, wire::ack_without_credits);
inline constexpr std::uint32_t has_immediate = flag_in_kind(wire::Run::with_immediate);
inline constexpr std::uint32_t is_solicited = flag_in_kind(wire::Run::solicited);

/// What every frame starts with.
struct ShortHead {
  std::uint32_t kind;
  wire::Qpn dest_qp;
  wire::Psn psn;
  std::uint32_t length;
  /// Of a READ: how many its sender may have outstanding.
  std::uint32_t immediate;
  /// Of a request: its sender's QP number.
  std::uint32_t msn;
  std::uint32_t mtu;

  wire::Qpn source() const { return {msn}; }

  static ShortHead read(const std::byte* frame) {
    using wire::Run;
    const auto field = [frame](std::size_t offset) {
      return read_field<std::uint32_t>(frame, offset);
    };
    return {field(0),
            {field(offsetof(Run, dest_qp))},
            {field(offsetof(Run, psn))},
            field(offsetof(Run, length)),
            field(offsetof(Run, immediate)),
            field(offsetof(Run, msn)),
            field(offsetof(Run, mtu))};
  }
  void write(std::byte* frame) const {
    using wire::Run;
    write_field(frame, 0, kind);
    write_field(frame, offsetof(Run, dest_qp), dest_qp);
    write_field(frame, offsetof(Run, psn), psn);
    write_field(frame, offsetof(Run, length), length);
    write_field(frame, offsetof(Run, immediate), immediate);
    write_field(frame, offsetof(Run, msn), msn);
    write_field(frame, offsetof(Run, mtu), mtu);
  }
};

inline wire::Reth read_target(const std::byte* frame) {
  using wire::Reth;
  return {read_field<std::uint64_t>(frame, short_header + offsetof(Reth, address)),
          read_field<std::uint32_t>(frame, short_header + offsetof(Reth, key)),
          read_field<std::uint32_t>(frame, short_header + offsetof(Reth, length))};
}

inline void write_target(std::byte* frame, const wire::Reth& target) {
  using wire::Reth;
  write_field(frame, short_header + offsetof(Reth, address), target.address);
  write_field(frame, short_header + offsetof(Reth, key), target.key);
  write_field(frame, short_header + offsetof(Reth, length), target.length);
}

}  // namespace weft::transport::ib
