// rdma_cm and verbs in blocking calls. Anything unexpected ends the program with a message.
#pragma once

#include <netdb.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string>

namespace client {

using Bytes = std::span<std::uint8_t>;

[[noreturn]] inline void die(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::exit(1);
}

inline void require(bool condition, const char* call) {
  if (!condition) die(std::string(call) + ": " + std::strerror(errno));
}

/// Prints a line at once, since a test may be waiting for it.
inline void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

inline sockaddr_storage socket_address(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) die("no address: " + host);
  sockaddr_storage address{};
  std::memcpy(&address, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

inline rdma_event_channel* make_channel() {
  rdma_event_channel* const channel = rdma_create_event_channel();
  require(channel != nullptr, "rdma_create_event_channel");
  return channel;
}

inline rdma_cm_id* make_id(rdma_event_channel* channel) {
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
  return id;
}

inline rdma_cm_id* bound_id(rdma_event_channel* channel, sockaddr_storage address) {
  rdma_cm_id* const id = make_id(channel);
  require(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&address)) == 0, "rdma_bind_addr");
  return id;
}

struct Event {
  rdma_cm_id* id;
  int status;
  std::string private_data;
};

inline Event expect(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event");
  if (event->event != type) {
    die(std::string("got ") + rdma_event_str(event->event) + " with status " +
        std::to_string(event->status) + ", not " + rdma_event_str(type));
  }
  Event copy{event->id, event->status, {}};
  if (const rdma_conn_param& given = event->param.conn; given.private_data != nullptr)
    copy.private_data.assign(static_cast<const char*>(given.private_data), given.private_data_len);
  rdma_ack_cm_event(event);
  return copy;
}

inline rdma_cm_id* listen_on(const sockaddr_storage& address) {
  rdma_cm_id* const id = bound_id(make_channel(), address);
  require(rdma_listen(id, 4) == 0, "rdma_listen");
  return id;
}

/// The id gets an event channel of its own, as it does from `take_request`.
inline rdma_cm_id* resolve(sockaddr_storage server) {
  constexpr int patience_ms = 20'000;
  rdma_cm_id* const id = make_id(make_channel());
  require(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&server), patience_ms) == 0,
          "rdma_resolve_addr");
  expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  require(rdma_resolve_route(id, patience_ms) == 0, "rdma_resolve_route");
  expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return id;
}

inline rdma_cm_id* take_request(rdma_cm_id* listener) {
  rdma_cm_id* const id = expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST).id;
  require(rdma_migrate_id(id, make_channel()) == 0, "rdma_migrate_id");
  return id;
}

inline constexpr rdma_conn_param usual_parameters{
    .responder_resources = 8, .initiator_depth = 8, .retry_count = 7, .rnr_retry_count = 7};

/// An RC QP on `id`, one CQ and one region. They last until the program ends.
class Connection {
 public:
  static constexpr std::uint32_t depth = 64;

  Connection(rdma_cm_id* id, std::size_t size) : id_(id), memory_(new std::uint8_t[size]) {
    ibv_pd* const pd = ibv_alloc_pd(id->verbs);
    ibv_comp_channel* const channel = ibv_create_comp_channel(id->verbs);
    require(pd != nullptr && channel != nullptr, "ibv_alloc_pd or ibv_create_comp_channel");
    cq_ = ibv_create_cq(id->verbs, 2 * depth, nullptr, channel, 0);
    region_ = ibv_reg_mr(pd, memory_.get(), size,
                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                             IBV_ACCESS_REMOTE_ATOMIC);
    require(cq_ != nullptr && region_ != nullptr, "ibv_create_cq or ibv_reg_mr");
    ibv_qp_init_attr request{.send_cq = cq_,
                             .recv_cq = cq_,
                             .cap = {depth, depth, 1, 1, 0},
                             .qp_type = IBV_QPT_RC,
                             .sq_sig_all = 1};
    require(rdma_create_qp(id, pd, &request) == 0, "rdma_create_qp");
  }
  Connection(const Connection&) = delete;
  ~Connection() { rdma_destroy_qp(id_); }  // before the memory goes

  rdma_cm_id* id() const { return id_; }
  std::uint32_t rkey() const { return region_->rkey; }
  Bytes memory(std::size_t offset, std::size_t size) const { return {&memory_[offset], size}; }

  Event connect(rdma_cm_event_type answer = RDMA_CM_EVENT_ESTABLISHED) {
    rdma_conn_param request = usual_parameters;
    require(rdma_connect(id_, &request) == 0, "rdma_connect");
    return expect(id_->channel, answer);
  }

  void accept(rdma_conn_param reply) {
    require(rdma_accept(id_, &reply) == 0, "rdma_accept");
    expect(id_->channel, RDMA_CM_EVENT_ESTABLISHED);
    ibv_qp_attr brief{.min_rnr_timer = 14};  // 1.28 ms; rdma_cm sets 655 ms
    errno = ibv_modify_qp(id_->qp, &brief, IBV_QP_MIN_RNR_TIMER);
    require(errno == 0, "ibv_modify_qp");
  }

  void hang_up() {
    require(rdma_disconnect(id_) == 0, "rdma_disconnect");
    expect(id_->channel, RDMA_CM_EVENT_DISCONNECTED);
  }

  void await_hang_up() {
    expect(id_->channel, RDMA_CM_EVENT_DISCONNECTED);
    require(rdma_disconnect(id_) == 0, "rdma_disconnect");
  }

  void post(ibv_send_wr request, Bytes local) {
    ibv_sge piece = piece_of(local);
    request.sg_list = &piece;
    request.num_sge = local.empty() ? 0 : 1;
    ibv_send_wr* refused = nullptr;
    errno = ibv_post_send(id_->qp, &request, &refused);
    require(errno == 0, "ibv_post_send");
  }

  void receive(Bytes local) {
    ibv_sge piece = piece_of(local);
    ibv_recv_wr request{.sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    errno = ibv_post_recv(id_->qp, &request, &refused);
    require(errno == 0, "ibv_post_recv");
  }

  /// Sleeps while it waits, so that many of these programs can share a core.
  ibv_wc next_completion() {
    ibv_wc completion{};
    while (ibv_poll_cq(cq_, 1, &completion) == 0) {
      if (armed_) {
        void* context = nullptr;
        require(ibv_get_cq_event(cq_->channel, &cq_, &context) == 0, "ibv_get_cq_event");
        ibv_ack_cq_events(cq_, 1);
      } else {
        require(ibv_req_notify_cq(cq_, 0) == 0, "ibv_req_notify_cq");
      }
      armed_ = !armed_;
    }
    return completion;
  }

 private:
  ibv_sge piece_of(Bytes local) const {
    return {reinterpret_cast<std::uintptr_t>(local.data()),
            static_cast<std::uint32_t>(local.size()), region_->lkey};
  }

  rdma_cm_id* id_;
  std::unique_ptr<std::uint8_t[]> memory_;
  ibv_cq* cq_ = nullptr;
  ibv_mr* region_ = nullptr;
  bool armed_ = false;
};

}  // namespace client
