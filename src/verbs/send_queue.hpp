// Posted sends, from the post until they complete.
#pragma once

#include <span>

#include "verbs/completion_queue.hpp"
#include "verbs/dialect.hpp"
#include "verbs/keys.hpp"
#include "verbs/names.hpp"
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
  /// Undoes the rounding, before any use.
  void restrict_to(std::uint32_t requests) { capacity_ = std::min(capacity_, requests); }
  std::uint32_t max_sges() const { return max_sges_; }
  std::uint32_t max_inline() const { return max_inline_; }
  bool signals_all() const { return forced_flags_ != 0; }
  Occupancy& occupancy() { return occupancy_; }

  std::uint32_t oldest() const { return oldest_; }
  std::uint32_t end() const { return end_; }
  bool empty() const { return oldest_ == end_; }
  SendRequest& operator[](std::uint32_t index) const {
    return *reinterpret_cast<SendRequest*>(&entries_[std::size_t{index & mask_} * stride_]);
  }

  /// Checks and copies a request. `route` is its address handle's, on a UD queue pair.
  Status post(const ibv_send_wr& request, const wire::Route* route, wire::Qpn owner);
  /// The same for a SEND, WRITE or READ with one SGE, on a connected queue pair. After null nothing
  /// has happened, and post() has the answer.
  SendRequest* try_post_plain(const ibv_send_wr& request) {
    const std::uint32_t opcode = raw_value(request.opcode);
    if (opcode > IBV_WR_RDMA_READ || (opcodes_ >> opcode & 1) == 0 || request.num_sge != 1 ||
        occupancy_.used == capacity_) [[unlikely]] {
      return nullptr;
    }
    SendRequest& entry = begin_entry(request);
    const ibv_sge& sge = *request.sg_list;
    const std::uint32_t length = sge.length;
    if (!entry.has(IBV_SEND_INLINE)) {
      copy_list(reinterpret_cast<ibv_sge*>(&entry + 1), &sge, 1);
    } else if (length - 1 < max_inline_ && opcode != IBV_WR_RDMA_READ) {
      load_in_order(reinterpret_cast<std::byte*>(&entry + 1),
                    reinterpret_cast<const std::byte*>(sge.addr), length);
    } else {
      return nullptr;
    }
    end_entry(entry, 1, length);
    return &entry;
  }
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
  SendRequest& begin_entry(const ibv_send_wr& request) const {
    constexpr std::uint32_t honoured_flags =
        IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE;
    SendRequest& entry = (*this)[end_];
    entry.id = request.wr_id;
    entry.opcode = request.opcode;
    entry.flags = (request.send_flags & honoured_flags) | forced_flags_;
    entry.immediate = request.imm_data;
    entry.srq = request.qp_type.xrc.remote_srqn;
    entry.remote_address = request.wr.rdma.remote_addr;
    entry.remote_key = request.wr.rdma.rkey;
    return entry;
  }
  void end_entry(SendRequest& entry, int sge_count, std::uint64_t length) {
    entry.sge_count = sge_count;
    entry.length = std::min<std::uint64_t>(length, wire::largest_message + 1);
    ++end_;
    ++occupancy_.used;
  }
  [[gnu::cold, gnu::noinline]] Status refuse_post(const ibv_send_wr& request,
                                                  wire::Qpn owner) const;
  [[gnu::cold, gnu::noinline]] Status refuse_inline(std::uint64_t length, wire::Qpn owner) const;
  /// A post is refused although a completion waits to be polled.
  void note_unpolled(wire::Qpn owner) const;
  /// For the requests that are neither SENDs nor WRITEs.
  [[gnu::noinline]] Status copy_operands(const ibv_send_wr& request, SendRequest& entry) const;
  Status finish_with_data(const ibv_send_wr& request, SendRequest& entry, wire::Qpn owner);

  std::uint32_t oldest_ = 0;
  std::uint32_t end_ = 0;
  std::uint32_t unreported_ = 0;
  Occupancy occupancy_;
  std::uint32_t capacity_;
  std::uint32_t mask_ = capacity_ - 1;
  std::uint32_t max_sges_;
  std::uint32_t max_inline_;
  std::uint32_t stride_;
  std::uint32_t opcodes_;
  std::uint16_t forced_flags_;
  const Dialect& dialect_;
  LazyArray<std::byte> entries_;
  struct Jam {
    std::uint32_t end;
    Instant overdue;
  };
  mutable std::optional<Jam> jam_;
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
