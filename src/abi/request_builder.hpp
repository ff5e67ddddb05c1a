// The ibv_wr_* calls: they build an ordinary list, which ibv_wr_complete posts as a whole.
#pragma once

#include <infiniband/verbs.h>

#include <span>
#include <vector>

#include "base/mutex.hpp"
#include "verbs/dialect.hpp"

namespace weft::abi {

/// Its storage is kept between batches, so it stops allocating once it has seen the largest.
class RequestBuilder {
 public:
  static void install(ibv_qp_ex& qp);
  /// The IBV_QP_EX_WITH_* flags that a type supports.
  static std::uint64_t operations_of(ibv_qp_type type, const verbs::Dialect& dialect);

 private:
  static RequestBuilder& of(ibv_qp_ex* qp);
  /// Starts a request. If memory runs out the batch fails, and the result is a scratch request.
  static ibv_send_wr& begin(ibv_qp_ex* qp, ibv_wr_opcode opcode);
  static ibv_send_wr& begin_remote(ibv_qp_ex* qp, ibv_wr_opcode opcode, std::uint32_t key,
                                   std::uint64_t address);
  ibv_send_wr& current();
  void set_list(std::span<const ibv_sge> list);
  void set_inline(std::span<const ibv_data_buf> pieces);
  int complete(ibv_qp* qp);
  void finish();

  Mutex building_{Mutex::Holder::program};  // held from ibv_wr_start to the end of the batch, as a
                                            // provider would
  // Until complete(), sg_list and the addresses of inline data are offsets into the other two.
  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> sges_;
  std::vector<std::byte> inline_data_;
  ibv_send_wr scratch_{};
  int error_ = 0;
};

}  // namespace weft::abi
