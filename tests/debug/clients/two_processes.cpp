// Each of these is the server, or else the client of the one whose address is in $SERVER.
#include <rdma/rdma_verbs.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "rig.hpp"

namespace {

class Party {
 public:
  Party() {
    rdma_addrinfo hints{.ai_flags = is_server() ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* address = nullptr;
    require(rdma_getaddrinfo(std::getenv("SERVER"), "7471", &hints, &address) == 0);
    ibv_qp_init_attr sizes{.cap = {4, 4, 1, 1, 0}, .sq_sig_all = 1};
    require(rdma_create_ep(is_server() ? &listener_ : &id_, address, nullptr, &sizes) == 0);
    rdma_freeaddrinfo(address);
    if (is_server())
      require(rdma_listen(listener_, 1) == 0 && rdma_get_request(listener_, &id_) == 0);
    mr_ = made(rdma_reg_msgs(id_, bytes_.data(), bytes_.size()));
  }
  Party(const Party&) = delete;
  ~Party() {
    rdma_destroy_qp(id_);
    rdma_dereg_mr(mr_);
    rdma_destroy_ep(id_);
    if (is_server()) rdma_destroy_ep(listener_);
  }

  static bool is_server() { return std::getenv("SERVER") == nullptr; }
  void expect() { require(rdma_post_recv(id_, nullptr, bytes_.data(), 8, mr_) == 0); }
  void connect() {
    require((is_server() ? rdma_accept(id_, nullptr) : rdma_connect(id_, nullptr)) == 0);
    std::puts("connected");
  }
  void send() {
    ibv_wc wc{};
    require(rdma_post_send(id_, nullptr, &bytes_[8], 8, mr_, 0) == 0);
    require(rdma_get_send_comp(id_, &wc) == 1);
  }
  void receive() {
    ibv_wc wc{};
    require(rdma_get_recv_comp(id_, &wc) == 1);
  }
  void await_disconnect() {
    rdma_ack_cm_event(next_event(id_->channel, RDMA_CM_EVENT_DISCONNECTED));
  }

 private:
  rdma_cm_id* listener_ = nullptr;
  rdma_cm_id* id_ = nullptr;
  std::array<char, 16> bytes_{};
  ibv_mr* mr_ = nullptr;
};

SCENARIO(each_waits_for_the_other) {
  Party party;
  party.expect();
  party.connect();
  fixed && !Party::is_server() ? party.send() : party.receive();
  return 0;
}

SCENARIO(both_send_first) {
  Party party;
  if (fixed) party.expect();
  party.connect();
  party.send();
  party.receive();
  return 0;
}

SCENARIO(peer_leaves_unnoticed) {
  Party party;
  party.expect();
  party.connect();
  if (Party::is_server()) fixed ? party.await_disconnect() : party.receive();
  return 0;
}

}  // namespace
