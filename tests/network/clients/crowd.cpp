// Many queue pairs that all have work at once.
//
//   crowd server ADDRESS CLIENTS
//   crowd client ADDRESS QUEUE_PAIRS BYTES THREADS
//
// Each of a client's queue pairs WRITEs its own bytes, READs them back and SENDs its number. Both
// sides check every byte. Each thread has a CQ, and so an engine, of its own. The timeout and the
// retry count are perftest's. The server lets all its clients begin together.
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "stream.hpp"

/// Keeps socket buffers within Linux's default for net.core.rmem_max and wmem_max. Those are
/// settings of the whole machine, which a test must leave alone and cannot rely on.
extern "C" [[gnu::visibility("default")]] int setsockopt(int socket, int level, int name,
                                                         const void* value,
                                                         socklen_t size) noexcept {
  int bytes = 0;
  if (level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF)) {
    bytes = std::min(*static_cast<const int*>(value), 212'992);
    value = &bytes;
  }
  return static_cast<int>(syscall(SYS_setsockopt, socket, level, name, value, size));
}

namespace client {
namespace {

constexpr const char* tcp_port = "7471";
constexpr std::uint32_t requests_each = 3;

template <class T>
void tell(int socket, const T& value) {
  require(send(socket, &value, sizeof value, 0) == sizeof value, "send");
}

template <class T>
T hear(int socket) {
  T value{};
  require(recv(socket, &value, sizeof value, MSG_WAITALL) == sizeof value, "recv");
  return value;
}

struct Plan {
  std::uint32_t queue_pairs;
  std::uint32_t bytes;
};

/// One end of a group of connections: a CQ, and for each queue pair two buffers and a word.
class Group {
 public:
  Group(ibv_pd* pd, Plan plan)
      : plan_(plan), memory_(plan.queue_pairs * (2 * std::size_t{plan.bytes} + word)) {
    ibv_comp_channel* const channel = ibv_create_comp_channel(pd->context);
    cq_ = ibv_create_cq(pd->context, static_cast<int>(requests_each * plan.queue_pairs), nullptr,
                        channel, 0);
    region_ = ibv_reg_mr(pd, memory_.data(), memory_.size(), IBV_ACCESS_LOCAL_WRITE | rights);
    require(cq_ != nullptr && region_ != nullptr, "ibv_create_cq or ibv_reg_mr");
    for (std::uint32_t index = 0; index < plan.queue_pairs; ++index) {
      ibv_qp_init_attr request{.send_cq = cq_,
                               .recv_cq = cq_,
                               .cap = {requests_each, 1, 1, 1, 0},
                               .qp_type = IBV_QPT_RC,
                               .sq_sig_all = 1};
      qps_.push_back(ibv_create_qp(pd, &request));
      require(qps_.back() != nullptr, "ibv_create_qp");
    }
  }

  void introduce(int socket) {
    Card card{.address = reinterpret_cast<std::uintptr_t>(memory_.data()), .rkey = region_->rkey};
    require(ibv_query_gid(cq_->context, 1, 0, &card.gid) == 0, "ibv_query_gid");
    tell(socket, card);
    for (const ibv_qp* qp : qps_) tell(socket, qp->qp_num);
  }

  void connect(int socket) {
    peer_ = hear<Card>(socket);
    ibv_port_attr port{};
    require(ibv_query_port(cq_->context, 1, &port) == 0, "ibv_query_port");
    for (ibv_qp* qp : qps_) connect(qp, hear<std::uint32_t>(socket), port.active_mtu);
  }

  void fill() {
    for (std::uint32_t index = 0; index < plan_.queue_pairs; ++index) {
      const Bytes message = buffer(index, 0);
      for (std::size_t at = 0; at < message.size(); ++at) message[at] = pattern_byte(index, at);
      std::memcpy(number(index).data(), &index, word);
    }
  }

  void post_requests() {
    for (std::uint32_t index = 0; index < plan_.queue_pairs; ++index) {
      post(index, IBV_WR_RDMA_WRITE, buffer(index, 0));
      post(index, IBV_WR_RDMA_READ, buffer(index, 1));
      post(index, IBV_WR_SEND, number(index));
    }
  }

  void post_receives() {
    for (std::uint32_t index = 0; index < plan_.queue_pairs; ++index) {
      ibv_sge piece = piece_of(number(index));
      ibv_recv_wr request{.sg_list = &piece, .num_sge = 1};
      ibv_recv_wr* refused = nullptr;
      require(ibv_post_recv(qps_[index], &request, &refused) == 0, "ibv_post_recv");
    }
  }

  /// Sleeps while it waits, so that many of these programs can share a core.
  void await(std::uint32_t completions_each) {
    bool armed = false;
    for (std::uint32_t left = completions_each * plan_.queue_pairs; left != 0;) {
      if (ibv_wc completion{}; ibv_poll_cq(cq_, 1, &completion) == 1) {
        if (completion.status != IBV_WC_SUCCESS) die(ibv_wc_status_str(completion.status));
        --left;
      } else if (std::exchange(armed, !armed)) {
        void* context = nullptr;
        require(ibv_get_cq_event(cq_->channel, &cq_, &context) == 0, "ibv_get_cq_event");
        ibv_ack_cq_events(cq_, 1);
      } else {
        require(ibv_req_notify_cq(cq_, 0) == 0, "ibv_req_notify_cq");
      }
    }
  }

  void check(std::uint32_t which) {
    for (std::uint32_t index = 0; index < plan_.queue_pairs; ++index) {
      const Bytes message = buffer(index, which);
      bool right = std::memcmp(number(index).data(), &index, word) == 0;
      for (std::size_t at = 0; at < message.size(); ++at)
        right &= message[at] == pattern_byte(index, at);
      if (!right) die("queue pair " + std::to_string(index) + " has wrong bytes");
    }
  }

 private:
  static constexpr std::size_t word = sizeof(std::uint32_t);
  static constexpr unsigned rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  struct Card {
    ibv_gid gid;
    std::uint64_t address;
    std::uint32_t rkey;
  };

  std::size_t offset_of(std::size_t index, std::size_t which) const {
    return (2 * index + which) * plan_.bytes;
  }
  Bytes buffer(std::size_t index, std::size_t which) {
    return {&memory_[offset_of(index, which)], plan_.bytes};
  }
  Bytes number(std::size_t index) {
    return {&memory_[offset_of(plan_.queue_pairs, 0) + index * word], word};
  }
  ibv_sge piece_of(Bytes local) const {
    return {reinterpret_cast<std::uintptr_t>(local.data()),
            static_cast<std::uint32_t>(local.size()), region_->lkey};
  }

  void post(std::uint32_t index, ibv_wr_opcode opcode, Bytes local) {
    ibv_sge piece = piece_of(local);
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = opcode};
    request.wr.rdma = {peer_.address + offset_of(index, 0), peer_.rkey};
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(qps_[index], &request, &refused) == 0, "ibv_post_send");
  }

  void connect(ibv_qp* qp, std::uint32_t peer, ibv_mtu mtu) const {
    ibv_qp_attr wanted{
        .path_mtu = mtu,
        .dest_qp_num = peer,
        .qp_access_flags = rights,
        .ah_attr = {.grh = {.dgid = peer_.gid, .hop_limit = 64}, .is_global = 1, .port_num = 1},
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 12,
        .port_num = 1,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7};
    const auto step = [&](ibv_qp_state state, int mask) {
      wanted.qp_state = state;
      errno = ibv_modify_qp(qp, &wanted, IBV_QP_STATE | mask);
      require(errno == 0, "ibv_modify_qp");
    };
    step(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    step(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    step(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC);
  }

  Plan plan_;
  std::vector<std::uint8_t> memory_;
  ibv_cq* cq_;
  ibv_mr* region_;
  std::vector<ibv_qp*> qps_;
  Card peer_{};
};

ibv_pd* open_domain() {
  ibv_device** const devices = ibv_get_device_list(nullptr);
  require(devices != nullptr && devices[0] != nullptr, "ibv_get_device_list");
  ibv_context* const context = ibv_open_device(devices[0]);
  ibv_pd* const pd = context != nullptr ? ibv_alloc_pd(context) : nullptr;
  require(pd != nullptr, "ibv_open_device or ibv_alloc_pd");
  return pd;
}

void serve(int listener, std::uint32_t clients) {
  ibv_pd* const pd = open_domain();
  std::vector<int> sockets;
  std::vector<std::unique_ptr<Group>> groups;
  while (sockets.size() < clients) {
    const int socket = sockets.emplace_back(accept(listener, nullptr, nullptr));
    for (auto threads = hear<std::uint32_t>(socket); threads != 0; --threads) {
      Group& group = *groups.emplace_back(std::make_unique<Group>(pd, hear<Plan>(socket)));
      group.connect(socket);
      group.post_receives();
      group.introduce(socket);
    }
  }
  for (const int socket : sockets) tell(socket, 'g');
  for (const auto& group : groups) group->await(1);
  for (const int socket : sockets) hear<char>(socket);
  for (const auto& group : groups) group->check(0);
}

void ask(int socket, Plan plan, std::uint32_t threads) {
  ibv_pd* const pd = open_domain();
  plan.queue_pairs /= threads;
  tell(socket, threads);
  std::vector<std::unique_ptr<Group>> groups;
  while (groups.size() < threads) {
    Group& group = *groups.emplace_back(std::make_unique<Group>(pd, plan));
    tell(socket, plan);
    group.introduce(socket);
    group.connect(socket);
    group.fill();
  }
  hear<char>(socket);
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (const auto& group : groups) {
    workers.emplace_back([&group] {
      group->post_requests();
      group->await(requests_each);
    });
  }
  workers.clear();
  tell(socket, 'd');
  for (const auto& group : groups) group->check(1);
}

}  // namespace
}  // namespace client

int main(int count, char** words) {
  using namespace client;
  const bool server = count == 4 && std::strcmp(words[1], "server") == 0;
  if (!server && count != 6)
    die("usage: crowd server ADDRESS CLIENTS | client ADDRESS QUEUE_PAIRS BYTES THREADS");
  const auto number = [&](int index) {
    return static_cast<std::uint32_t>(std::stoul(words[index]));
  };
  const sockaddr_storage address = socket_address(words[2], tcp_port);
  const auto* const name = reinterpret_cast<const sockaddr*>(&address);
  const int own = socket(address.ss_family, SOCK_STREAM, 0);
  if (server) {
    require(bind(own, name, sizeof address) == 0 && listen(own, SOMAXCONN) == 0, "listen");
    serve(own, number(3));
  } else {
    require(connect(own, name, sizeof address) == 0, "connect");
    ask(own, {number(3), number(4)}, number(5));
  }
}
