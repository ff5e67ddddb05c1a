// A run as it lies in a ring: as much of wire::Run as its operation needs, a route if it has one,
// and then the payload or a reference to it.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "transport/lane.hpp"

namespace weft::link::local {

/// Small enough that writer and reader copy different parts of a message at the same time.
inline constexpr std::uint32_t largest_copied_payload = 32 * 1024;
/// Bounds how long the receiver holds its lock for one frame.
inline constexpr std::uint32_t largest_referenced_payload = 1024 * 1024;

/// A flag beside those of wire::Run.
inline constexpr std::uint8_t by_reference = 128;

/// Where a payload lies in the sender. It is valid while its claim word holds its seal.
struct Reference {
  std::uint64_t address;
  std::uint64_t length;
  std::uint64_t serial;
};

using transport::header_with_reth;
using transport::payload_offset;
using transport::short_header;
inline constexpr std::uint32_t datagram_header = sizeof(wire::Run) + sizeof(wire::Route);

static_assert(payload_offset(datagram_header, wire::largest_mtu) == datagram_header,
              "a datagram's payload follows its route directly");

inline std::uint32_t header_size(const wire::Run& run) {
  using wire::Operation;
  if (run.service == wire::Service::ud) return datagram_header;
  switch (run.operation) {
    case Operation::send:
    case Operation::read_response:
    case Operation::acknowledge:
      return short_header;
    case Operation::write:
    case Operation::read:
    case Operation::atomic_write:
      return header_with_reth;
    case Operation::compare_swap:
    case Operation::fetch_add:
    case Operation::atomic_acknowledge:
      break;
  }
  return sizeof(wire::Run);
}

/// Copies a header in pieces of fixed size, which compile to a few moves.
inline void copy_header_tail(std::byte* to, const std::byte* from, std::uint32_t size) {
  if (size == short_header) return;
  std::memcpy(to + short_header, from + short_header, header_with_reth - short_header);
  if (size == header_with_reth) return;
  std::memcpy(to + header_with_reth, from + header_with_reth, sizeof(wire::Run) - header_with_reth);
}

inline void write_header(std::byte* frame, const wire::Run& run, std::uint32_t size) {
  std::memcpy(frame, &run, short_header);
  copy_header_tail(frame, reinterpret_cast<const std::byte*>(&run), size);
}

/// Copies a frame's header out and checks the copy. Returns its size, or 0 if it is malformed.
inline std::uint32_t read_header(std::span<const std::byte> frame, wire::Run& run) {
  using wire::Operation;
  using wire::Service;
  if (frame.size() < short_header) return 0;
  std::memcpy(static_cast<void*>(&run), frame.data(), short_header);
  // The compiler must not read the frame again where the code reads the copy.
  asm volatile("" : "+m"(run));

  if (run.psn.value > wire::mask24 || (run.mtu & (run.mtu - 1)) != 0 ||
      run.mtu < wire::mtu_bytes(1) || run.mtu > wire::largest_mtu) {
    return 0;
  }
  const bool referenced = (run.flags & by_reference) != 0;
  const Operation highest = run.service == Service::ud ? Operation::send
                            : run.service == Service::uc || referenced
                                ? Operation::write
                                : Operation::atomic_acknowledge;
  if (run.service > Service::xrc || run.operation > highest ||
      (!run.has(wire::Run::last) &&
       (run.flags & (wire::Run::with_immediate | wire::Run::with_invalidate)) != 0)) {
    return 0;
  }
  if (!wire::is_reliable(run.service) && (run.has(wire::Run::with_invalidate) ||
                                          (run.service == Service::ud && run.length > run.mtu))) {
    return 0;
  }
  // No other header is as long as one with a route.
  const bool has_route = !referenced && frame.size() == std::size_t{datagram_header} + run.length;
  const std::uint32_t size = has_route ? datagram_header : header_size(run);
  const bool sound =
      referenced ? wire::is_reliable(run.service) && run.length <= largest_referenced_payload &&
                       frame.size() == size + sizeof(Reference)
                 : frame.size() == std::size_t{payload_offset(size, run.length)} + run.length;
  if (!sound) return 0;
  copy_header_tail(reinterpret_cast<std::byte*>(&run), frame.data(), size);
  asm volatile("" : : "r"(&run) : "memory");
  return size;
}

/// In place of the service, in a frame that its sender has taken back.
inline constexpr std::byte withdrawn{0xFF};
static_assert(offsetof(wire::Run, service) == 0);

inline bool is_withdrawn(std::span<const std::byte> frame) { return frame[0] == withdrawn; }

}  // namespace weft::link::local
