// Work requests in one line each, and their completions.
#pragma once

#include <array>
#include <vector>

#include "harness/buffer.hpp"
#include "harness/check.hpp"

namespace suite {

constexpr std::uint32_t default_qkey = 0x1234'5678;
constexpr std::size_t grh_size = sizeof(ibv_grh);

inline constexpr std::array transfers{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};

/// A send request. It is signaled unless it says otherwise.
struct Work {
  ibv_send_wr request{};
  std::vector<ibv_sge> pieces;

  Work& id(std::uint64_t wr_id);
  Work& flag(ibv_send_flags flag);
  Work& unsignaled();
  /// Turns a SEND or WRITE into its form with immediate data; `value` is in host order.
  Work& immediate(std::uint32_t value);
  Work& invalidating(std::uint32_t rkey);
  /// Replaces the local buffer.
  Work& using_pieces(const std::vector<Buffer>& buffers);
  Work& to(ibv_ah* ah, std::uint32_t qpn, std::uint32_t qkey = default_qkey);

  /// Valid while this object is.
  ibv_send_wr* native();
};

Work send_of(const Buffer& source);
Work write_of(const Buffer& source, const Buffer& remote);
Work read_of(const Buffer& sink, const Buffer& remote);
/// One of `transfers`. A SEND ignores `remote`.
Work transfer_of(ibv_wr_opcode opcode, const Buffer& local, const Buffer& remote);
Work fetch_add(const Buffer& result, const Buffer& remote, std::uint64_t addend);
Work compare_swap(const Buffer& result, const Buffer& remote, std::uint64_t expected,
                  std::uint64_t replacement);
Work local_invalidate(std::uint32_t key);

/// These return the verb's result, having checked that a refusal sets `bad_wr`.
int try_post(ibv_qp* qp, Work work);
int try_receive(ibv_qp* qp, const std::vector<Buffer>& buffers, std::uint64_t id = 0);
int try_receive(ibv_srq* srq, const Buffer& buffer, std::uint64_t id = 0);

/// Waits for the next completion, whatever its status.
ibv_wc next_completion(ibv_cq* cq, Where where = {});
ibv_wc expect_completion(ibv_cq* cq, ibv_wc_status status = IBV_WC_SUCCESS, Where where = {});
bool is_empty(ibv_cq* cq);

}  // namespace suite
