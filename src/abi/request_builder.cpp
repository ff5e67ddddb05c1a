#include "abi/request_builder.hpp"

#include "abi/verbs_handles.hpp"
#include "verbs/newer_names.hpp"

namespace weft::abi {

std::uint64_t RequestBuilder::operations_of(ibv_qp_type type, const verbs::Dialect& dialect) {
  // The flags have the opcodes' positions, but for the atomic write.
  const std::uint64_t opcodes = verbs::SendQueue::opcodes_of(type, dialect);
  constexpr std::uint64_t atomic_write = std::uint64_t{1} << verbs::wr_atomic_write;
  return (opcodes & ~atomic_write) | ((opcodes & atomic_write) != 0 ? verbs::with_atomic_write : 0);
}

RequestBuilder& RequestBuilder::of(ibv_qp_ex* qp) {
  return *reinterpret_cast<QpStorage*>(qp)->builder;
}

ibv_send_wr& RequestBuilder::begin(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
  RequestBuilder& self = of(qp);
  const bool room = self.count_ + 1 < self.requests_.size() || self.add_request();
  ibv_send_wr& request = self.requests_[room ? self.count_++ : self.count_].work;
  request.wr_id = qp->wr_id;
  request.opcode = opcode;
  // Whether data is inline depends on how it is set, not on the flag.
  request.send_flags = qp->wr_flags & ~IBV_SEND_INLINE;
  request.num_sge = 0;
  request.wr.ud.ah = nullptr;
  request.qp_type.xrc.remote_srqn = 0;
  return request;
}

bool RequestBuilder::add_request() try {
  requests_.emplace_back();
  return true;
} catch (const std::bad_alloc&) {
  error_ = ENOMEM;
  return false;
}

ibv_send_wr& RequestBuilder::begin_remote(ibv_qp_ex* qp, ibv_wr_opcode opcode, std::uint32_t key,
                                          std::uint64_t address) {
  ibv_send_wr& request = begin(qp, opcode);
  request.wr.rdma = {address, key};
  return request;
}

RequestBuilder::Request& RequestBuilder::current() {
  if (count_ != 0) [[likely]] {
    return requests_[count_ - 1];
  }
  if (error_ == 0) error_ = EINVAL;
  return requests_[0];
}

std::byte* RequestBuilder::spill(std::size_t size) try {
  const std::size_t start = (spilled_ + alignof(ibv_sge) - 1) / alignof(ibv_sge) * alignof(ibv_sge);
  if (start > spill_.size() || size >= spill_.size() - start) [[unlikely]] {
    spill_.resize(std::max(size, 2 * (start + size + 1)));
  }
  spilled_ = start + size;
  current().only.addr = start;
  return &spill_[start];
} catch (const std::exception&) {
  error_ = ENOMEM;
  return nullptr;
}

void RequestBuilder::set_sge(const ibv_sge& sge) {
  Request& request = current();
  request.only = sge;
  request.work.num_sge = 1;
  request.work.send_flags &= ~IBV_SEND_INLINE;
}

void RequestBuilder::set_list(std::span<const ibv_sge> list) {
  set_sge(list.size() == 1 ? list[0] : ibv_sge{});
  if (list.size() == 1) return;
  current().work.num_sge = static_cast<int>(list.size());
  if (std::byte* const copy = spill(list.size_bytes()))
    std::ranges::copy(std::as_bytes(list), copy);
}

void RequestBuilder::set_inline(std::span<const ibv_data_buf> pieces) {
  std::uint64_t length = 0;
  for (const ibv_data_buf& piece : pieces)
    length += std::min<std::uint64_t>(piece.length, UINT32_MAX);
  // No queue pair takes that much, so the post is refused before it looks at the data.
  const bool hopeless = length > verbs::limits::inline_bytes;
  set_sge({0, static_cast<std::uint32_t>(std::min<std::uint64_t>(length, UINT32_MAX)), 0});
  ibv_send_wr& request = current().work;
  request.send_flags |= IBV_SEND_INLINE;
  if (verbs::fetches(request.opcode)) error_ = EINVAL;
  std::byte* copy = spill(hopeless ? 0 : length);
  if (copy == nullptr || hopeless) return;
  for (const ibv_data_buf& piece : pieces) {
    if (piece.length != 0)
      load_in_order(copy, static_cast<const std::byte*>(piece.addr), piece.length);
    copy += piece.length;
  }
}

int RequestBuilder::complete(ibv_qp* qp) {
  int error = error_;
  if (error == 0 && count_ != 0) {
    const auto spilled = reinterpret_cast<std::uintptr_t>(spill_.data());
    for (Request& request : std::span(requests_).first(count_)) {
      ibv_send_wr& work = request.work;
      work.next = &(&request + 1)->work;
      work.sg_list = work.num_sge == 1 ? &request.only
                                       : reinterpret_cast<ibv_sge*>(spilled + request.only.addr);
      if ((work.send_flags & IBV_SEND_INLINE) != 0) request.only.addr += spilled;
    }
    requests_[count_ - 1].work.next = nullptr;
    error = post_together("ibv_wr_complete", qp, &requests_[0].work);
  }
  finish();
  return error;
}

void RequestBuilder::finish() {
  count_ = spilled_ = 0;
  error_ = 0;
  building_.unlock();
}

void RequestBuilder::install(ibv_qp_ex& qp) {
  using Qp = ibv_qp_ex*;
  using Key = std::uint32_t;
  using Word = std::uint64_t;
  qp.wr_start = [](Qp self) {
    of(self).building_.lock();
    of(self).building_.favour_caller();
  };
  qp.wr_complete = [](Qp self) { return of(self).complete(&self->qp_base); };
  qp.wr_abort = [](Qp self) { of(self).finish(); };

  qp.wr_send = [](Qp self) { begin(self, IBV_WR_SEND); };
  qp.wr_send_imm = [](Qp self, __be32 data) { begin(self, IBV_WR_SEND_WITH_IMM).imm_data = data; };
  qp.wr_send_inv = [](Qp self, Key key) {
    begin(self, IBV_WR_SEND_WITH_INV).invalidate_rkey = key;
  };
  qp.wr_send_tso = [](Qp self, void*, std::uint16_t, std::uint16_t) {
    of(self).error_ = EOPNOTSUPP;
  };
  qp.wr_local_inv = [](Qp self, Key key) { begin(self, IBV_WR_LOCAL_INV).invalidate_rkey = key; };
  qp.wr_bind_mw = [](Qp self, ibv_mw* window, Key key, const ibv_mw_bind_info* binding) {
    begin(self, IBV_WR_BIND_MW).bind_mw = {window, key, *binding};
  };
  qp.wr_rdma_read = [](Qp self, Key key, Word address) {
    begin_remote(self, IBV_WR_RDMA_READ, key, address);
  };
  qp.wr_rdma_write = [](Qp self, Key key, Word address) {
    begin_remote(self, IBV_WR_RDMA_WRITE, key, address);
  };
  qp.wr_rdma_write_imm = [](Qp self, Key key, Word address, __be32 data) {
    begin_remote(self, IBV_WR_RDMA_WRITE_WITH_IMM, key, address).imm_data = data;
  };
  // Older headers end just before its place, and QpStorage has room for it.
  const auto atomic_write = +[](Qp self, Key key, Word address, const void* word) {
    begin_remote(self, verbs::wr_atomic_write, key, address);
    of(self).set_inline(std::array{ibv_data_buf{const_cast<void*>(word), sizeof(Word)}});
  };
  std::memcpy(reinterpret_cast<std::byte*>(&qp) + offsetof(ibv_qp_ex, wr_abort) + sizeof(void*),
              &atomic_write, sizeof atomic_write);
  qp.wr_atomic_cmp_swp = [](Qp self, Key key, Word address, Word compare, Word swap) {
    begin(self, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, key};
  };
  qp.wr_atomic_fetch_add = [](Qp self, Key key, Word address, Word add) {
    begin(self, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, add, 0, key};
  };

  qp.wr_set_ud_addr = [](Qp self, ibv_ah* address, std::uint32_t number, std::uint32_t qkey) {
    of(self).current().work.wr.ud = {address, number, qkey};
  };
  qp.wr_set_xrc_srqn = [](Qp self, std::uint32_t number) {
    of(self).current().work.qp_type.xrc.remote_srqn = number;
  };
  qp.wr_set_sge = [](Qp self, Key key, Word address, std::uint32_t length) {
    of(self).set_sge({address, length, key});
  };
  qp.wr_set_sge_list = [](Qp self, size_t count, const ibv_sge* list) {
    of(self).set_list({list, count});
  };
  qp.wr_set_inline_data = [](Qp self, void* data, size_t length) {
    of(self).set_inline(std::array{ibv_data_buf{data, length}});
  };
  qp.wr_set_inline_data_list = [](Qp self, size_t count, const ibv_data_buf* pieces) {
    of(self).set_inline({pieces, count});
  };
}

}  // namespace weft::abi
