// Posted sends, from the post until they complete.
#pragma once

#include <span>

#include "verbs/completion_queue.hpp"
#include "verbs/dialect.hpp"
#include "verbs/window.hpp"
#include "wire/run.hpp"

namespace weft::verbs {

/// Its scatter/gather list, or its inline data, follows it in the queue.
struct SendRequest {
  struct Atomic {
    std::uint64_t compare_add;
    std::uint64_t swap;
  };
  struct Datagram {
    wire::Route route;
    wire::Qpn qp;
    std::uint32_t qkey;
  };

  static constexpr std::uint16_t doomed = 1 << 15;  // a flag beside IBV_SEND_*

  std::uint64_t id;
  std::uint64_t remote_address;
  std::uint32_t remote_key;
  std::uint32_t length;     // saturates just above the largest message
  std::uint32_t immediate;  // or the key to invalidate
  std::uint32_t srq;
  ibv_wr_opcode opcode;
  std::uint16_t flags;  // IBV_SEND_*
  std::uint16_t sge_count;
  // The transport's own:
  wire::Psn first_psn;
  std::uint32_t packets;
  union {
    Atomic atomic;
    Datagram datagram;
    Binding binding;
  };

  bool has(ibv_send_flags flag) const { return (flags & flag) != 0; }
  /// For a fault: makes it fail with `status` in its turn. Every transport does that already with a
  /// message that is too long, so none needs a test for this.
  void doom(ibv_wc_status status) {
    flags |= doomed;
    immediate = status;
    length = wire::largest_message + 1;
  }
  std::span<const ibv_sge> sges() const {
    return {reinterpret_cast<const ibv_sge*>(this + 1), sge_count};
  }
  const std::byte* inline_data() const { return reinterpret_cast<const std::byte*>(this + 1); }
};

/// Indices count requests and wrap at 2^32.
class SendQueue : Pinned {
 public:
  /// Rounds the sizes up, as adapters do.
  SendQueue(ibv_qp_type type, const ibv_qp_cap& sizes, bool signal_all, const Dialect& dialect);

  std::uint32_t capacity() const { return capacity_; }
  std::uint32_t max_sges() const { return max_sges_; }
  std::uint32_t max_inline() const { return max_inline_; }
  bool signals_all() const { return forced_flags_ != 0; }
  Occupancy& occupancy() { return occupancy_; }

  std::uint32_t oldest() const { return oldest_; }
  std::uint32_t end() const { return end_; }
  bool empty() const { return oldest_ == end_; }
  SendRequest& operator[](std::uint32_t index) const {
    return *reinterpret_cast<SendRequest*>(
        &entries_[std::size_t{index & (capacity_ - 1)} * stride_]);
  }

  /// Checks and copies a request. `route` is its address handle's, on a UD queue pair.
  Status post(const ibv_send_wr& request, const wire::Route* route, wire::Qpn owner);
  /// Takes back the newest requests, which no transport has seen.
  void retract(std::uint32_t count);

  /// Removes the oldest request. Returns the entries that its completion frees, or 0 if it is to
  /// have no completion.
  std::uint32_t retire(bool failed) {
    const bool reported = failed || (*this)[oldest_].has(IBV_SEND_SIGNALED);
    ++oldest_;
    ++unreported_;
    return reported ? std::exchange(unreported_, 0) : 0;
  }

  /// Removes that many of the oldest requests, which are all to have no completion.
  void retire_unsignaled(std::uint32_t count) {
    oldest_ += count;
    unreported_ += count;
  }

  void clear();

  /// A bit for each ibv_wr_opcode that a queue pair of this type accepts.
  static std::uint32_t opcodes_of(ibv_qp_type type, const Dialect& dialect);

 private:
  [[gnu::cold, gnu::noinline]] Status refuse_post(const ibv_send_wr& request,
                                                  wire::Qpn owner) const;
  [[gnu::cold, gnu::noinline]] Status refuse_inline(std::uint64_t length, wire::Qpn owner) const;
  /// For the requests that are neither SENDs nor WRITEs.
  [[gnu::noinline]] Status copy_operands(const ibv_send_wr& request, SendRequest& entry) const;
  Status copy_data(const ibv_send_wr& request, SendRequest& entry, wire::Qpn owner) const;

  std::uint32_t oldest_ = 0;
  std::uint32_t end_ = 0;
  std::uint32_t unreported_ = 0;
  Occupancy occupancy_;
  std::uint32_t capacity_;
  std::uint32_t max_sges_;
  std::uint32_t max_inline_;
  std::uint32_t stride_;
  std::uint32_t opcodes_;
  std::uint16_t forced_flags_;
  const Dialect& dialect_;
  LazyArray<std::byte> entries_;
};

constexpr bool is_atomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}
/// Whether the request's list is written to, not read.
constexpr bool fetches(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}
/// Whether the request sends no packet.
constexpr bool is_local(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_LOCAL_INV || opcode == IBV_WR_BIND_MW;
}

}  // namespace weft::verbs
