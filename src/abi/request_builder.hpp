// The ibv_wr_* calls: they build an ordinary list, which ibv_wr_complete posts as a whole. The send
// queue is not touched before that, so no engine's lock is held while the program runs.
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
  struct Request {
    ibv_send_wr work;
    /// A longer list lies in `spill_`, as does inline data. Until complete() this then says where.
    ibv_sge only;
  };

  static RequestBuilder& of(ibv_qp_ex* qp);
  /// Starts a request. If memory runs out the batch fails, and the result is a scratch request.
  static ibv_send_wr& begin(ibv_qp_ex* qp, ibv_wr_opcode opcode);
  static ibv_send_wr& begin_remote(ibv_qp_ex* qp, ibv_wr_opcode opcode, std::uint32_t key,
                                   std::uint64_t address);
  Request& current();
  [[gnu::noinline]] bool add_request();
  /// Null if memory runs out, which fails the batch.
  std::byte* spill(std::size_t size);
  void set_sge(const ibv_sge& sge);
  void set_list(std::span<const ibv_sge> list);
  void set_inline(std::span<const ibv_data_buf> pieces);
  int complete(ibv_qp* qp);
  void finish();

  Mutex building_{Mutex::Holder::program};  // held from ibv_wr_start to the end of the batch, as a
                                            // provider would
  std::vector<Request> requests_ = std::vector<Request>(1);  // the first `count_`, and a spare
  std::size_t count_ = 0;
  std::vector<std::byte> spill_;  // the first `spilled_`
  std::size_t spilled_ = 0;
  int error_ = 0;
};

}  // namespace weft::abi
