#include "verbs/send_queue.hpp"

#include <bit>

#include "inspect/explain.hpp"
#include "inspect/patience.hpp"
#include "verbs/names.hpp"
#include "verbs/newer_names.hpp"

namespace weft::verbs {
namespace {

using inspect::refuse;

constexpr std::uint32_t bit(ibv_wr_opcode opcode) { return 1U << opcode; }

Status copy_binding(const ibv_send_wr& request, SendRequest& entry) {
  const auto& bind = request.bind_mw;
  if (bind.mw == nullptr || (bind.bind_info.mr == nullptr && bind.bind_info.length != 0)) {
    return refuse(EINVAL, "ibv_post_send: a bind names no window, or no region");
  }
  constexpr std::uint32_t tag = 0xFF;
  entry.binding = {.window_key = (bind.mw->rkey & ~tag) | (bind.rkey & tag),
                   .region_key = bind.bind_info.mr == nullptr ? 0 : bind.bind_info.mr->lkey,
                   .address = bind.bind_info.addr,
                   .length = bind.bind_info.length,
                   .access = bind.bind_info.mw_access_flags};
  return {};
}

}  // namespace

std::uint32_t SendQueue::opcodes_of(ibv_qp_type type, const Dialect& dialect) {
  constexpr std::uint32_t datagram = bit(IBV_WR_SEND) | bit(IBV_WR_SEND_WITH_IMM);
  constexpr std::uint32_t connected = datagram | bit(IBV_WR_RDMA_WRITE) |
                                      bit(IBV_WR_RDMA_WRITE_WITH_IMM) | bit(IBV_WR_LOCAL_INV) |
                                      bit(IBV_WR_BIND_MW);
  constexpr std::uint32_t reliable =
      connected | bit(IBV_WR_RDMA_READ) | bit(IBV_WR_ATOMIC_CMP_AND_SWP) |
      bit(IBV_WR_ATOMIC_FETCH_AND_ADD) | bit(IBV_WR_SEND_WITH_INV) | bit(wr_atomic_write);
  if (type == IBV_QPT_UD) return datagram & dialect.opcodes;
  if (type == IBV_QPT_UC) return connected & dialect.opcodes;
  return type == IBV_QPT_XRC_RECV ? 0 : reliable & dialect.opcodes;
}

SendQueue::SendQueue(ibv_qp_type type, const ibv_qp_cap& sizes, bool signal_all,
                     const Dialect& dialect)
    : capacity_(sizes.max_send_wr == 0 ? 0 : std::bit_ceil(sizes.max_send_wr)),
      max_sges_(std::max(sizes.max_send_sge, 1U)),
      max_inline_(std::max<std::uint32_t>((sizes.max_inline_data + 15) / 16 * 16,
                                          max_sges_ * sizeof(ibv_sge))),
      stride_(sizeof(SendRequest) + max_inline_),
      opcodes_(opcodes_of(type, dialect)),
      forced_flags_(signal_all ? IBV_SEND_SIGNALED : 0),
      dialect_(dialect),
      entries_(std::size_t{capacity_} * stride_) {}

Status SendQueue::post(const ibv_send_wr& request, const wire::Route* route, wire::Qpn owner) {
  const std::uint32_t opcode = raw_value(request.opcode);
  if (opcode >= 32 || (opcodes_ >> opcode & 1) == 0 || occupancy_.used == capacity_ ||
      static_cast<std::uint32_t>(request.num_sge) > max_sges_) [[unlikely]] {
    return refuse_post(request, owner);
  }
  SendRequest& entry = begin_entry(request);
  if (route != nullptr) {
    entry.datagram = {*route, {request.wr.ud.remote_qpn & wire::mask24}, request.wr.ud.remote_qkey};
  } else if (opcode > IBV_WR_SEND_WITH_IMM) {
    WEFT_CHECK(copy_operands(request, entry));
  }
  return finish_with_data(request, entry, owner);
}

Status SendQueue::copy_operands(const ibv_send_wr& request, SendRequest& entry) const {
  // Adapters ignore the flag on a request that has nothing to send.
  if (fetches(request.opcode)) entry.flags &= ~IBV_SEND_INLINE;
  if (is_atomic(request.opcode)) {
    entry.remote_key = request.wr.atomic.rkey;
    entry.atomic = {request.wr.atomic.compare_add, request.wr.atomic.swap};
  } else if (request.opcode == IBV_WR_BIND_MW) {
    return copy_binding(request, entry);
  } else if (request.opcode == IBV_WR_RDMA_READ && request.num_sge > 1 &&
             static_cast<std::uint32_t>(request.num_sge) > dialect_.read_sges) {
    return refuse(EINVAL, "ibv_post_send: a READ has {} SGEs, and on {} max_sge_rd is {}",
                  request.num_sge, dialect_.name, dialect_.read_sges);
  }
  return {};
}

Status SendQueue::finish_with_data(const ibv_send_wr& request, SendRequest& entry,
                                   wire::Qpn owner) {
  const int count = is_local(entry.opcode) ? 0 : request.num_sge;
  auto* const data = reinterpret_cast<std::byte*>(&entry + 1);
  std::uint64_t length = 0;
  if (entry.has(IBV_SEND_INLINE)) {
    for (const ibv_sge& sge : std::span(request.sg_list, count)) {
      if (length + sge.length > max_inline_) return refuse_inline(length + sge.length, owner);
      if (sge.length == 0) continue;
      load_in_order(data + length, reinterpret_cast<const std::byte*>(sge.addr), sge.length);
      length += sge.length;
    }
  } else {
    length = copy_list(reinterpret_cast<ibv_sge*>(data), request.sg_list, count);
  }
  end_entry(entry, count, length);
  return {};
}

Status SendQueue::refuse_inline(std::uint64_t length, wire::Qpn owner) const {
  return refuse(ENOMEM, "ibv_post_send: QP {:#x} takes {} bytes inline, and was given {} or more",
                owner.value, max_inline_, length);
}

Status SendQueue::refuse_post(const ibv_send_wr& request, wire::Qpn owner) const {
  const std::uint32_t opcode = raw_value(request.opcode);
  if (opcode >= 32 || (opcodes_ >> opcode & 1) == 0) {
    if (opcode < 32 && (dialect_.opcodes >> opcode & 1) == 0)
      return refuse(EINVAL, "ibv_post_send: {} has no {}", dialect_.name, name_of_opcode(opcode));
    return refuse(EINVAL, "ibv_post_send: QP {:#x} is of a type that cannot do {}", owner.value,
                  name_of_opcode(opcode));
  }
  if (occupancy_.used != capacity_) {
    // mlx5 says ENOMEM here, though EINVAL for a receive.
    return refuse(ENOMEM, "ibv_post_send: num_sge is {}, and QP {:#x} was made for {}",
                  request.num_sge, owner.value, max_sges_);
  }
  bool any_signaled = unreported_ + (end_ - oldest_) < occupancy_.used;
  for (std::uint32_t index = end_; index != oldest_ && !any_signaled; --index) {
    any_signaled = (*this)[index - 1].has(IBV_SEND_SIGNALED);
  }
  // With a completion to come this is back-pressure, which correct programs meet too.
  if (any_signaled) {
    if (unreported_ + (end_ - oldest_) < occupancy_.used) note_unpolled(owner);
    return fail(ENOMEM);
  }
  return refuse(ENOMEM,
                "ibv_post_send: the send queue of QP {:#x} is full for good: none of its {} "
                "requests is signaled, and entries free only when a later completion is polled. "
                "Set IBV_SEND_SIGNALED on some",
                owner.value, capacity_);
}

void SendQueue::note_unpolled(wire::Qpn owner) const {
  const Instant now = Clock::now();
  if (!jam_ || jam_->end != end_) jam_ = {end_, now + inspect::patience};
  if (now < jam_->overdue) return;
  jam_->overdue = Instant::max();
  inspect::explain(
      "ibv_post_send has given ENOMEM for {} s: the send queue of QP {:#x} is full, and its "
      "completions lie unpolled. An entry frees only when ibv_poll_cq on send_cq has returned it",
      inspect::patience.count(), owner.value);
}

void SendQueue::retract(std::uint32_t count) {
  end_ -= count;
  occupancy_.used -= count;
}

void SendQueue::clear() {
  oldest_ = end_ = unreported_ = 0;
  occupancy_ = {};
}

}  // namespace weft::verbs
