// A run as it lies in a ring: as much of wire::Run as its operation needs, a UD run's route, and
// then the payload or a reference to it.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "wire/run.hpp"

namespace weft::link::local {

/// Small enough that writer and reader copy different parts of a message at the same time.
inline constexpr std::uint32_t largest_copied_payload = 16 * 1024;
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

inline constexpr std::uint32_t short_header = offsetof(wire::Run, reth);
inline constexpr std::uint32_t header_with_reth = offsetof(wire::Run, operand);
inline constexpr std::uint32_t datagram_header = sizeof(wire::Run) + sizeof(wire::Route);
static_assert(header_with_reth == 48, "an 8-byte WRITE fits one cache line with its stamp");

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

/// Field by field from registers: a copy of a Run that was just built would wait for its stores.
inline void write_header(std::byte* frame, wire::Brief brief, std::uint32_t length) {
  using wire::Run;
  const auto put = [frame](std::size_t offset, auto value) {
    std::memcpy(frame + offset, &value, sizeof value);
  };
  put(offsetof(Run, service), wire::Service::rc);
  put(offsetof(Run, operation), brief.operation);
  put(offsetof(Run, flags), brief.flags);
  put(offsetof(Run, syndrome), wire::ack_without_credits);
  put(offsetof(Run, dest_qp), brief.dest_qp);
  put(offsetof(Run, psn), brief.psn);
  put(offsetof(Run, length), length);
  put(offsetof(Run, immediate), brief.immediate_or_msn);
  put(offsetof(Run, msn), brief.immediate_or_msn);
  put(offsetof(Run, mtu), std::uint32_t{brief.mtu});
}

/// Checks a header whose short part has been copied to `run`, and copies the rest.
[[gnu::noinline]] inline std::uint32_t read_any_header(std::span<const std::byte> frame,
                                                       wire::Run& run) {
  using wire::Operation;
  using wire::Service;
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
  const std::uint32_t size = header_size(run);
  const bool sound = referenced ? wire::is_reliable(run.service) &&
                                      run.length <= largest_referenced_payload &&
                                      frame.size() == size + sizeof(Reference)
                                : frame.size() == std::size_t{size} + run.length;
  if (!sound) return 0;
  copy_header_tail(reinterpret_cast<std::byte*>(&run), frame.data(), size);
  asm volatile("" : : "r"(&run) : "memory");
  return size;
}

/// Copies a frame's header out and checks the copy. Returns its size, or 0 if it is malformed.
inline std::uint32_t read_header(std::span<const std::byte> frame, wire::Run& run) {
  using wire::Operation;
  if (frame.size() < short_header) return 0;
  std::memcpy(static_cast<void*>(&run), frame.data(), short_header);
  // The compiler must not read the frame again where the code reads the copy.
  asm volatile("" : "+m"(run));

  if (run.psn.value > wire::mask24 || (run.mtu & (run.mtu - 1)) != 0 ||
      run.mtu < wire::mtu_bytes(1) || run.mtu > wire::largest_mtu) {
    return 0;
  }
  const bool usual =
      run.service == wire::Service::rc &&
      (run.operation == Operation::send || run.operation == Operation::acknowledge) &&
      (run.flags & (by_reference | wire::Run::last)) == wire::Run::last;
  if (!usual) return read_any_header(frame, run);
  return frame.size() - short_header == run.length ? short_header : 0;
}

/// In place of the service, in a frame that its sender has taken back.
inline constexpr std::byte withdrawn{0xFF};
static_assert(offsetof(wire::Run, service) == 0);

inline bool is_withdrawn(std::span<const std::byte> frame) { return frame[0] == withdrawn; }

/// Whether both frames are plain ACKs for one queue pair, and `later` says all that `frame` does.
inline bool ack_is_outdone(std::span<const std::byte> frame, std::span<const std::byte> later) {
  if (frame.size() != short_header || later.size() != short_header) return false;
  struct Start {
    wire::Service service;
    wire::Operation operation;
    std::uint8_t flags;
    wire::Syndrome syndrome;
    wire::Qpn dest_qp;
    wire::Psn psn;
  } first{}, second{};
  static_assert(offsetof(Start, psn) == offsetof(wire::Run, psn));
  std::memcpy(&first, frame.data(), sizeof first);
  std::memcpy(&second, later.data(), sizeof second);
  // An ACK from far ahead may be from another life of the queue pair.
  constexpr std::int32_t near = 64;
  return std::memcmp(&first, &second, offsetof(Start, psn)) == 0 &&
         first.operation == wire::Operation::acknowledge && first.syndrome.is_ack() &&
         second.psn - first.psn > 0 && second.psn - first.psn <= near;
}

}  // namespace weft::link::local
