#include "abi/request_builder.hpp"

#include "abi/verbs_handles.hpp"

namespace weft::abi {

std::uint64_t RequestBuilder::operations_of(ibv_qp_type type, const verbs::Dialect& dialect) {
  // The flags have the opcodes' positions, but for the atomic write.
  const std::uint64_t opcodes = verbs::SendQueue::opcodes_of(type, dialect);
  constexpr std::uint64_t atomic_write = std::uint64_t{1} << IBV_WR_ATOMIC_WRITE;
  return (opcodes & ~atomic_write) |
         ((opcodes & atomic_write) != 0 ? IBV_QP_EX_WITH_ATOMIC_WRITE : 0);
}

RequestBuilder& RequestBuilder::of(ibv_qp_ex* qp) {
  return *reinterpret_cast<QpStorage*>(qp)->builder;
}

ibv_send_wr& RequestBuilder::begin(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
  RequestBuilder& self = of(qp);
  try {
    // Whether data is inline depends on how it is set, not on the flag.
    self.requests_.push_back(
        {.wr_id = qp->wr_id, .opcode = opcode, .send_flags = qp->wr_flags & ~IBV_SEND_INLINE});
  } catch (const std::bad_alloc&) {
    self.error_ = ENOMEM;
  }
  return self.current();
}

ibv_send_wr& RequestBuilder::begin_remote(ibv_qp_ex* qp, ibv_wr_opcode opcode, std::uint32_t key,
                                          std::uint64_t address) {
  ibv_send_wr& request = begin(qp, opcode);
  request.wr.rdma = {address, key};
  return request;
}

ibv_send_wr& RequestBuilder::current() {
  if (requests_.empty() && error_ == 0) error_ = EINVAL;
  return error_ == 0 ? requests_.back() : scratch_;
}

void RequestBuilder::set_list(std::span<const ibv_sge> list) try {
  ibv_send_wr& request = current();
  request.sg_list = reinterpret_cast<ibv_sge*>(sges_.size());
  request.num_sge = static_cast<int>(list.size());
  request.send_flags &= ~IBV_SEND_INLINE;
  sges_.insert(sges_.end(), list.begin(), list.end());
} catch (const std::exception&) {
  error_ = ENOMEM;
}

void RequestBuilder::set_inline(std::span<const ibv_data_buf> pieces) try {
  const std::size_t start = inline_data_.size();
  for (const ibv_data_buf& piece : pieces) {
    const auto* const bytes = static_cast<const std::byte*>(piece.addr);
    inline_data_.insert(inline_data_.end(), bytes, bytes + piece.length);
  }
  set_list(std::array{ibv_sge{start, static_cast<std::uint32_t>(inline_data_.size() - start), 0}});
  ibv_send_wr& request = current();
  request.send_flags |= IBV_SEND_INLINE;
  if (verbs::fetches(request.opcode)) error_ = EINVAL;
} catch (const std::exception&) {
  error_ = ENOMEM;
}

int RequestBuilder::complete(ibv_qp* qp) {
  int error = error_;
  if (error == 0 && !requests_.empty()) {
    for (ibv_send_wr& request : requests_) {
      request.next = &request == &requests_.back() ? nullptr : &request + 1;
      request.sg_list = sges_.data() + reinterpret_cast<std::uintptr_t>(request.sg_list);
      if ((request.send_flags & IBV_SEND_INLINE) != 0)
        request.sg_list->addr += reinterpret_cast<std::uintptr_t>(inline_data_.data());
    }
    error = post_together("ibv_wr_complete", qp, requests_.data());
  }
  finish();
  return error;
}

void RequestBuilder::finish() {
  requests_.clear();
  sges_.clear();
  inline_data_.clear();
  error_ = 0;
  building_.unlock();
}

void RequestBuilder::install(ibv_qp_ex& qp) {
  using Qp = ibv_qp_ex*;
  using Key = std::uint32_t;
  using Word = std::uint64_t;
  qp.wr_start = [](Qp self) { of(self).building_.lock(); };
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
  qp.wr_atomic_write = [](Qp self, Key key, Word address, const void* word) {
    begin_remote(self, IBV_WR_ATOMIC_WRITE, key, address);
    of(self).set_inline(std::array{ibv_data_buf{const_cast<void*>(word), sizeof(Word)}});
  };
  qp.wr_atomic_cmp_swp = [](Qp self, Key key, Word address, Word compare, Word swap) {
    begin(self, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, key};
  };
  qp.wr_atomic_fetch_add = [](Qp self, Key key, Word address, Word add) {
    begin(self, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, add, 0, key};
  };

  qp.wr_set_ud_addr = [](Qp self, ibv_ah* address, std::uint32_t number, std::uint32_t qkey) {
    of(self).current().wr.ud = {address, number, qkey};
  };
  qp.wr_set_xrc_srqn = [](Qp self, std::uint32_t number) {
    of(self).current().qp_type.xrc.remote_srqn = number;
  };
  qp.wr_set_sge = [](Qp self, Key key, Word address, std::uint32_t length) {
    of(self).set_list(std::array{ibv_sge{address, length, key}});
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
