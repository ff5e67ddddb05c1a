#include "harness/work.hpp"

#include <arpa/inet.h>

#include "harness/scenario.hpp"

namespace suite {
namespace {

/// An empty buffer gets no entry, because to some adapters a length of 0 means 2 GiB.
std::vector<ibv_sge> pieces_of(const std::vector<Buffer>& buffers) {
  std::vector<ibv_sge> pieces;
  for (const Buffer& buffer : buffers) {
    if (buffer.size != 0) pieces.push_back(buffer.sge());
  }
  return pieces;
}

Work work_of(ibv_wr_opcode opcode, const Buffer& local) {
  return {{.opcode = opcode, .send_flags = IBV_SEND_SIGNALED}, pieces_of({local})};
}

Work rdma_of(ibv_wr_opcode opcode, const Buffer& local, const Buffer& remote) {
  Work work = work_of(opcode, local);
  work.request.wr.rdma = {remote.address(), remote.rkey};
  return work;
}

template <class Queue, class Verb>
int post_receive(Verb verb, Queue* queue, std::vector<ibv_sge> pieces, std::uint64_t id) {
  ibv_recv_wr request{id, nullptr, pieces.data(), static_cast<int>(pieces.size())};
  ibv_recv_wr* bad = nullptr;
  const int result = verb(queue, &request, &bad);
  EXPECT_TRUE(result == 0 || bad == &request);
  return result;
}

}  // namespace

Work& Work::id(std::uint64_t wr_id) {
  request.wr_id = wr_id;
  return *this;
}

Work& Work::flag(ibv_send_flags flag) {
  request.send_flags |= flag;
  return *this;
}

Work& Work::unsignaled() {
  request.send_flags &= ~IBV_SEND_SIGNALED;
  return *this;
}

Work& Work::immediate(std::uint32_t value) {
  const bool is_send = request.opcode == IBV_WR_SEND;
  request.opcode = is_send ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
  request.imm_data = htonl(value);
  return *this;
}

Work& Work::invalidating(std::uint32_t rkey) {
  request.opcode = IBV_WR_SEND_WITH_INV;
  request.invalidate_rkey = rkey;
  return *this;
}

Work& Work::using_pieces(const std::vector<Buffer>& buffers) {
  pieces = pieces_of(buffers);
  return *this;
}

Work& Work::to(ibv_ah* ah, std::uint32_t qpn, std::uint32_t qkey) {
  request.wr.ud = {ah, qpn, qkey};
  return *this;
}

ibv_send_wr* Work::native() {
  request.sg_list = pieces.data();
  request.num_sge = static_cast<int>(pieces.size());
  return &request;
}

Work send_of(const Buffer& source) { return work_of(IBV_WR_SEND, source); }

Work write_of(const Buffer& source, const Buffer& remote) {
  return rdma_of(IBV_WR_RDMA_WRITE, source, remote);
}

Work read_of(const Buffer& sink, const Buffer& remote) {
  return rdma_of(IBV_WR_RDMA_READ, sink, remote);
}

Work transfer_of(ibv_wr_opcode opcode, const Buffer& local, const Buffer& remote) {
  return rdma_of(opcode, local, remote);
}

Work fetch_add(const Buffer& result, const Buffer& remote, std::uint64_t addend) {
  Work work = work_of(IBV_WR_ATOMIC_FETCH_AND_ADD, result.first(8));
  work.request.wr.atomic = {remote.address(), addend, 0, remote.rkey};
  return work;
}

Work compare_swap(const Buffer& result, const Buffer& remote, std::uint64_t expected,
                  std::uint64_t replacement) {
  Work work = work_of(IBV_WR_ATOMIC_CMP_AND_SWP, result.first(8));
  work.request.wr.atomic = {remote.address(), expected, replacement, remote.rkey};
  return work;
}

Work local_invalidate(std::uint32_t key) {
  Work work = work_of(IBV_WR_LOCAL_INV, {});
  work.request.invalidate_rkey = key;
  return work;
}

int try_post(ibv_qp* qp, Work work) {
  ibv_send_wr* bad = nullptr;
  const int result = ibv_post_send(qp, work.native(), &bad);
  EXPECT_TRUE(result == 0 || bad == &work.request);
  return result;
}

int try_receive(ibv_qp* qp, const std::vector<Buffer>& buffers, std::uint64_t id) {
  return post_receive(ibv_post_recv, qp, pieces_of(buffers), id);
}

int try_receive(ibv_srq* srq, const Buffer& buffer, std::uint64_t id) {
  return post_receive(ibv_post_srq_recv, srq, pieces_of({buffer}), id);
}

ibv_wc next_completion(ibv_cq* cq, Where where) {
  ibv_wc completion{};
  int count = 0;
  wait_until([&] { return (count = ibv_poll_cq(cq, 1, &completion)) != 0; }, "a completion", where);
  if (count != 1) fail("ibv_poll_cq returned " + std::to_string(count), where);
  if (completion.status != IBV_WC_SUCCESS && completion.status != IBV_WC_WR_FLUSH_ERR) {
    allow_explanations();
  }
  return completion;
}

ibv_wc expect_completion(ibv_cq* cq, ibv_wc_status status, Where where) {
  const ibv_wc completion = next_completion(cq, where);
  if (completion.status != status) {
    fail("Request " + std::to_string(completion.wr_id) + " completed with '" +
             ibv_wc_status_str(completion.status) + "', not '" + ibv_wc_status_str(status) + "'",
         where);
  }
  return completion;
}

bool is_empty(ibv_cq* cq) {
  ibv_wc completion{};
  return ibv_poll_cq(cq, 1, &completion) == 0;
}

}  // namespace suite
