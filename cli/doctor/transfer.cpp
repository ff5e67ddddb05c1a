// Moves data between two processes through the library, as a program would. Each side is a
// short-lived child that leaves its verbs objects to the kernel.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "doctor/probe.hpp"
#include "loader.hpp"

/// The library's definition of a verb; `weft` itself does not link against it.
#define WEFT_VERB(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

namespace weft::cli::doctor {
namespace {

using Step = Result<void, std::string>;
using Buffer = std::vector<std::uint8_t>;

constexpr std::uint32_t message_size = 1 << 20;
constexpr std::uint8_t port_number = 1;
constexpr int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

struct Address {
  ibv_gid gid;
  std::uint64_t memory;
  std::uint32_t rkey;
  std::uint32_t qpn;
  std::uint16_t lid;
};

class Side {
 public:
  explicit Side(int control) : control_(control) {}

  Step open(const std::string& folder);
  Step connect();
  Step perform(ibv_wr_opcode opcode, std::uint32_t length);
  Step await_completion();

  Buffer buffer = Buffer(message_size);
  std::string device;

 private:
  Step create_objects(ibv_context* context);
  Step trade_addresses();
  Step modify(ibv_qp_attr attributes, int mask);
  ibv_sge first(std::uint32_t length) const { return {mine_.memory, length, region_->lkey}; }

  int control_;
  ibv_mr* region_ = nullptr;
  ibv_qp* qp_ = nullptr;
  Address mine_{};
  Address theirs_{};
};

Step Side::open(const std::string& folder) {
  for (const char* const name : library_names) {
    if (dlopen(text("{}/{}", folder, name).c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
      return fail(std::string(dlerror()));
    }
  }
  ibv_device** const devices = WEFT_VERB(ibv_get_device_list)(nullptr);
  if (devices == nullptr || devices[0] == nullptr) return fail(std::string("there is no device"));
  ibv_context* const context = WEFT_VERB(ibv_open_device)(devices[0]);
  if (context == nullptr) return call_failed("ibv_open_device");

  ibv_port_attr port{};
  auto* const port_record = reinterpret_cast<_compat_ibv_port_attr*>(&port);
  if (WEFT_VERB(ibv_query_port)(context, port_number, port_record) != 0 ||
      WEFT_VERB(ibv_query_gid)(context, port_number, 0, &mine_.gid) != 0) {
    return call_failed("querying the port");
  }
  mine_.lid = port.lid;
  device = text("{} ({})", devices[0]->name,
                port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
  return create_objects(context);
}

Step Side::create_objects(ibv_context* context) {
  ibv_pd* const domain = WEFT_VERB(ibv_alloc_pd)(context);
  if (domain == nullptr) return call_failed("ibv_alloc_pd");
  region_ = WEFT_VERB(ibv_reg_mr)(domain, buffer.data(), buffer.size(), rights);
  if (region_ == nullptr) return call_failed("ibv_reg_mr");
  ibv_cq* const cq = WEFT_VERB(ibv_create_cq)(context, 4, nullptr, nullptr, 0);
  if (cq == nullptr) return call_failed("ibv_create_cq");
  ibv_qp_init_attr shape{
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  qp_ = WEFT_VERB(ibv_create_qp)(domain, &shape);
  if (qp_ == nullptr) return call_failed("ibv_create_qp");
  mine_.memory = reinterpret_cast<std::uintptr_t>(buffer.data());
  mine_.rkey = region_->rkey;
  mine_.qpn = qp_->qp_num;
  return {};
}

Step Side::trade_addresses() {
  if (send(control_, &mine_, sizeof mine_, MSG_NOSIGNAL) < 0 ||
      recv(control_, &theirs_, sizeof theirs_, 0) <= 0) {
    return fail(std::string("the other process gave up"));
  }
  return {};
}

Step Side::modify(ibv_qp_attr attributes, int mask) {
  const int error = WEFT_VERB(ibv_modify_qp)(qp_, &attributes, mask | IBV_QP_STATE);
  return error == 0 ? Step() : call_failed("ibv_modify_qp", error);
}

Step Side::connect() {
  WEFT_CHECK(trade_addresses());
  WEFT_CHECK(modify({.qp_state = IBV_QPS_INIT, .qp_access_flags = rights, .port_num = port_number},
                    IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  const ibv_ah_attr path{.grh = {.dgid = theirs_.gid, .hop_limit = 1},
                         .dlid = theirs_.lid,
                         .is_global = 1,
                         .port_num = port_number};
  WEFT_CHECK(modify({.qp_state = IBV_QPS_RTR,
                     .path_mtu = IBV_MTU_1024,
                     .dest_qp_num = theirs_.qpn,
                     .ah_attr = path,
                     .max_dest_rd_atomic = 1,
                     .min_rnr_timer = 12},
                    IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  WEFT_CHECK(modify({.qp_state = IBV_QPS_RTS, .max_rd_atomic = 1, .timeout = 14, .retry_cnt = 7},
                    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC));
  ibv_sge piece = first(message_size);
  ibv_recv_wr receive{.sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(qp_, &receive, &refused)) {
    return call_failed("ibv_post_recv", error);
  }
  return trade_addresses();  // again, so that neither sends before the other is ready
}

Step Side::perform(ibv_wr_opcode opcode, std::uint32_t length) {
  ibv_sge piece = first(length);
  ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {theirs_.memory, theirs_.rkey};
  ibv_send_wr* refused = nullptr;
  const int error = ibv_post_send(qp_, &request, &refused);
  return error == 0 ? await_completion() : call_failed("ibv_post_send", error);
}

Step Side::await_completion() {
  ibv_wc completion{};
  int count = 0;
  while (count == 0) count = ibv_poll_cq(qp_->send_cq, 1, &completion);
  if (count < 0) return fail(std::string("ibv_poll_cq failed"));
  if (completion.status == IBV_WC_SUCCESS) return {};
  return fail(text("a request ended in '{}'", WEFT_VERB(ibv_wc_status_str)(completion.status)));
}

Buffer pattern() {
  Buffer bytes(message_size);
  for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = at % 251;
  return bytes;
}

Outcome request(Side side, const std::string& folder) {
  WEFT_CHECK(side.open(folder));
  WEFT_CHECK(side.connect());
  std::ranges::copy(pattern(), side.buffer.begin());
  WEFT_CHECK(side.perform(IBV_WR_RDMA_WRITE, message_size));
  std::ranges::fill(side.buffer, 0);
  WEFT_CHECK(side.perform(IBV_WR_RDMA_READ, message_size));
  if (side.buffer != pattern()) return fail(std::string("READ gave other bytes than were written"));
  WEFT_CHECK(side.perform(IBV_WR_SEND, 64));
  return text("WRITE, READ and SEND between two processes on {}", side.device);
}

Outcome respond(Side side, const std::string& folder) {
  WEFT_CHECK(side.open(folder));
  WEFT_CHECK(side.connect());
  WEFT_CHECK(side.await_completion());
  if (side.buffer != pattern()) return fail(std::string("other bytes arrived than were sent"));
  return std::string();
}

}  // namespace

Finding check_transfer(const std::string& library_folder) {
  const auto problem = [](const std::string& why) {
    return Finding{Verdict::problem, "transfer", why};
  };
  std::array<int, 2> control{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control.data()) != 0) {
    return problem(call_failed("socketpair").error);
  }
  // Each end stays open in one child only, so that a side that fails is missed at once.
  Probe responder([&] {
    close(control[1]);
    return respond(Side(control[0]), library_folder);
  });
  close(control[0]);
  Probe requester([&] { return request(Side(control[1]), library_folder); });
  close(control[1]);

  const Outcome requested = requester.finish();
  if (!requested) return problem(requested.error());
  const Outcome responded = responder.finish();
  return responded ? Finding{Verdict::ok, "transfer", *requested} : problem(responded.error());
}

}  // namespace weft::cli::doctor
