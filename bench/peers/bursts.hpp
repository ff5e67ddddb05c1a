// Bursts of small messages between two queue pairs that one thread drives.
#pragma once

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <span>

#include "verbs.hpp"

namespace weft::bench {

/// Takes the next event, and gives its id.
inline rdma_cm_id* expect(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel, &event) == 0 && event->event == type, rdma_event_str(type));
  rdma_cm_id* const id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

/// On iWARP only rdma_cm can connect queue pairs.
inline void dial(const ibv_qp* caller, const ibv_qp* callee) {
  constexpr int patience_ms = 10'000;
  rdma_event_channel* const channel = rdma_create_event_channel();
  rdma_cm_id* listener = nullptr;
  rdma_cm_id* client = nullptr;
  sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  require(channel != nullptr && rdma_create_id(channel, &listener, nullptr, RDMA_PS_TCP) == 0 &&
              rdma_create_id(channel, &client, nullptr, RDMA_PS_TCP) == 0 &&
              rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&loopback)) == 0 &&
              rdma_listen(listener, 1) == 0 &&
              rdma_resolve_addr(client, nullptr, rdma_get_local_addr(listener), patience_ms) == 0,
          "finding the listener");
  expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  require(rdma_resolve_route(client, patience_ms) == 0, "rdma_resolve_route");
  expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  rdma_conn_param terms{
      .responder_resources = read_depth, .initiator_depth = read_depth, .qp_num = caller->qp_num};
  require(rdma_connect(client, &terms) == 0, "rdma_connect");
  terms.qp_num = callee->qp_num;
  require(rdma_accept(expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST), &terms) == 0, "rdma_accept");
  expect(channel, RDMA_CM_EVENT_ESTABLISHED);
  expect(channel, RDMA_CM_EVENT_ESTABLISHED);
}

/// Each end has its own CQ. A burst is `post`, `poll`, `check` and `repost`. All but `check` do
/// next to nothing outside the verbs, so that their cost can be counted.
class alignas(128) Bursts {
 public:
  static constexpr int length = 16;

  /// It keeps to page `page` of the domain's memory.
  Bursts(const Domain& domain, ibv_wr_opcode opcode, std::size_t page = 0)
      : sender_(domain.make_qp(domain.make_cq(), message_size, IBV_QP_EX_WITH_SEND)),
        receiver_(domain.make_qp(domain.make_cq())),
        near_(domain.word(page * Domain::page)),
        far_(domain.word(page * Domain::page + Domain::page / 2)),
        receives_(opcode == IBV_WR_SEND ? length : 0) {
    if (domain.is_iwarp()) {
      dial(sender_, receiver_);
    } else {
      bring_up(sender_, receiver_->qp_num);
      bring_up(receiver_, sender_->qp_num);
    }
    post_receives(receiver_, far_, depth);
    requests_.fill({.sg_list = &near_,
                    .num_sge = 1,
                    .opcode = opcode,
                    .send_flags = opcode == IBV_WR_RDMA_READ ? 0U : unsigned{IBV_SEND_INLINE},
                    .wr = {.rdma = {far_.addr, domain.remote_key()}}});
    requests_.back().send_flags |= IBV_SEND_SIGNALED;
  }
  Bursts(Bursts&&) = delete;

  void post() {
    ibv_send_wr* refused = nullptr;
    for (ibv_send_wr& request : requests_) {
      require(ibv_post_send(sender_, &request, &refused) == 0, "ibv_post_send");
    }
  }

  /// The same for SENDs, through ibv_wr_*.
  void build_and_post() {
    for (const ibv_send_wr& request : requests_) {
      ibv_wr_start(extended_);
      extended_->wr_flags = request.send_flags;
      ibv_wr_send(extended_);
      ibv_wr_set_sge(extended_, near_.lkey, near_.addr, near_.length);
      require(ibv_wr_complete(extended_) == 0, "ibv_wr_complete");
    }
  }

  /// The receiver polls even if it expects nothing, as that is where it serves WRITEs and READs.
  void poll() {
    for (int sent = 0, received = 0; sent == 0 || received < receives_;) {
      if (received < length) received += take(receiver_, &done_[1 + received], length - received);
      if (sent == 0) sent = take(sender_, done_.data(), 1);
    }
  }

  void check() const {
    for (const ibv_wc& done : std::span(done_).first(1 + receives_)) {
      require(done.status == IBV_WC_SUCCESS, "a completion");
    }
  }

  void repost() const { post_receives(receiver_, far_, receives_); }

  void run() {
    post();
    finish();
  }

  /// All but the post.
  void finish() {
    poll();
    check();
    repost();
  }

 private:
  static int take(const ibv_qp* qp, ibv_wc* into, int most) {
    const int count = ibv_poll_cq(qp->send_cq, most, into);
    // After a failure the rest of the burst would never come.
    require(count == 0 || (count > 0 && into->status == IBV_WC_SUCCESS), "ibv_poll_cq");
    return count;
  }

  ibv_qp* sender_;
  ibv_qp_ex* extended_ = ibv_qp_to_qp_ex(sender_);
  ibv_qp* receiver_;
  ibv_sge near_;
  ibv_sge far_;
  int receives_;
  std::array<ibv_send_wr, length> requests_{};
  std::array<ibv_wc, 1 + length> done_{};
};

}  // namespace weft::bench
