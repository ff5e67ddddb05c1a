// Shows how addresses resolve. Each verb prints one line of NAME=VALUE; SOURCE may be "any".
//
//   routes resolve SOURCE DESTINATION MS       rdma_resolve_addr, with that timeout
//   routes connect SOURCE DESTINATION          goes on to connect, with a type of service
//   routes accept ADDRESS                      takes one such connection
//   routes rtr|handle SOURCE DESTINATION       an address vector that asks for one hop
//   routes receive                             prints its QP number, then the GRH of one datagram
//   routes send SOURCE DESTINATION QP          a datagram with a traffic class, for nine hops
#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <vector>

#include "connection.hpp"

namespace client {
namespace {

using Clock = std::chrono::steady_clock;
using std::to_string;

const std::string port = "7471";
constexpr std::uint8_t traffic_class = 26 << 2;
constexpr std::uint32_t qkey = 7;

std::string error_name(int error) { return error == 0 ? "0" : strerrorname_np(error); }

void say_with_time(const std::string& line, Clock::time_point start) {
  say(line + " ms=" + to_string((Clock::now() - start) / std::chrono::milliseconds{1}));
}

/// Empty if the event is `hoped_for`.
std::string failure_from(rdma_event_channel* channel, rdma_cm_event_type hoped_for) {
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event");
  const rdma_cm_event got = *event;
  rdma_ack_cm_event(event);
  if (got.event == hoped_for) return {};
  return std::string("event=") + rdma_event_str(got.event) +
         " status=" + (got.status < 0 ? error_name(-got.status) : to_string(got.status));
}

/// Empty if the id then has a route.
std::string find_route(rdma_cm_id* id, const std::string& source, const std::string& destination,
                       int timeout_ms) {
  sockaddr_storage from = source == "any" ? sockaddr_storage{} : socket_address(source, "0");
  sockaddr_storage to = socket_address(destination, port);
  if (rdma_resolve_addr(id, source == "any" ? nullptr : reinterpret_cast<sockaddr*>(&from),
                        reinterpret_cast<sockaddr*>(&to), timeout_ms) != 0)
    return "error=" + error_name(errno);
  std::string failure = failure_from(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  if (!failure.empty()) return failure;
  require(rdma_resolve_route(id, timeout_ms) == 0, "rdma_resolve_route");
  return failure_from(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

void show_resolution(const std::string& source, const std::string& destination, int timeout_ms) {
  rdma_cm_id* const id = make_id(make_channel());
  const Clock::time_point start = Clock::now();
  const std::string failure = find_route(id, source, destination, timeout_ms);
  if (!failure.empty()) return say_with_time(failure, start);
  std::array<char, NI_MAXHOST> chosen{};
  getnameinfo(rdma_get_local_addr(id), sizeof(sockaddr_storage), chosen.data(), chosen.size(),
              nullptr, 0, NI_NUMERICHOST);
  say(std::string("source=") + chosen.data());
}

std::string describe_path(ibv_qp* qp) {
  ibv_qp_attr now{};
  ibv_qp_init_attr created{};
  require(ibv_query_qp(qp, &now, IBV_QP_AV | IBV_QP_PATH_MTU, &created) == 0, "ibv_query_qp");
  return "hops=" + to_string(now.ah_attr.grh.hop_limit) +
         " class=" + to_string(now.ah_attr.grh.traffic_class) +
         " mtu=" + to_string(128 << now.path_mtu);
}

std::string describe_path(const rdma_cm_id* id) {
  return describe_path(id->qp) + " record_mtu=" + to_string(128 << id->route.path_rec->mtu);
}

void show_connection(const std::string& source, const std::string& destination) {
  rdma_cm_id* const id = make_id(make_channel());
  std::uint8_t service = traffic_class;
  require(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service, 1) == 0,
          "rdma_set_option");
  if (const std::string failure = find_route(id, source, destination, 20'000); !failure.empty())
    die(failure);
  Connection connection(id, 1);
  rdma_conn_param request = usual_parameters;
  const Clock::time_point start = Clock::now();
  require(rdma_connect(id, &request) == 0, "rdma_connect");
  const std::string failure = failure_from(id->channel, RDMA_CM_EVENT_ESTABLISHED);
  if (!failure.empty()) return say_with_time(failure, start);
  say(describe_path(id));
  connection.await_hang_up();
}

void show_acceptance(const std::string& address) {
  Connection connection(take_request(listen_on(socket_address(address, port))), 1);
  connection.accept(usual_parameters);
  say(describe_path(connection.id()));
  connection.hang_up();
}

ibv_gid gid_of(const std::string& address) {
  const std::string full = address.find(':') == std::string::npos ? "::ffff:" + address : address;
  ibv_gid gid{};
  if (inet_pton(AF_INET6, full.c_str(), gid.raw) != 1) die("no address: " + address);
  return gid;
}

/// A queue pair in INIT, connected by hand.
class Endpoint {
 public:
  explicit Endpoint(ibv_qp_type type)
      : context_(*rdma_get_devices(nullptr)), pd_(ibv_alloc_pd(context_)) {
    ibv_cq* const cq = ibv_create_cq(context_, 2, nullptr, nullptr, 0);
    ibv_qp_init_attr request{
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = type, .sq_sig_all = 1};
    qp_ = ibv_create_qp(pd_, &request);
    region_ = ibv_reg_mr(pd_, &header_, sizeof header_, unsigned{IBV_ACCESS_LOCAL_WRITE});
    require(qp_ != nullptr && region_ != nullptr, "ibv_create_qp or ibv_reg_mr");
    change(
        {.qp_state = IBV_QPS_INIT, .qkey = qkey, .port_num = 1},
        IBV_QP_PKEY_INDEX | IBV_QP_PORT | (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    if (type != IBV_QPT_UD) return;
    change({.qp_state = IBV_QPS_RTR}, 0);
    change({.qp_state = IBV_QPS_RTS}, IBV_QP_SQ_PSN);
  }

  ibv_ah_attr vector(const std::string& source, const std::string& destination,
                     std::uint8_t hops) const {
    const ibv_gid wanted = gid_of(source);
    for (std::uint8_t index = 0; index < 32; ++index) {
      ibv_gid gid{};
      if (ibv_query_gid(context_, 1, index, &gid) == 0 && std::ranges::equal(gid.raw, wanted.raw))
        return {.grh = {gid_of(destination), 0, index, hops, traffic_class},
                .is_global = 1,
                .port_num = 1};
    }
    die("no GID: " + source);
  }

  void show_rtr(const ibv_ah_attr& address) {
    ibv_qp_attr wanted{
        .qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = 2, .ah_attr = address};
    const Clock::time_point start = Clock::now();
    const int error = ibv_modify_qp(
        qp_, &wanted, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);
    say_with_time("error=" + error_name(error) + (error == 0 ? " " + describe_path(qp_) : ""),
                  start);
  }

  void show_handle(ibv_ah_attr address) {
    const Clock::time_point start = Clock::now();
    say_with_time("error=" + error_name(ibv_create_ah(pd_, &address) != nullptr ? 0 : errno),
                  start);
  }

  void send(ibv_ah_attr address, std::uint32_t peer) {
    ibv_ah* const handle = ibv_create_ah(pd_, &address);
    require(handle != nullptr, "ibv_create_ah");
    ibv_send_wr request{.opcode = IBV_WR_SEND, .wr = {.ud = {handle, peer, qkey}}};
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(qp_, &request, &refused) == 0, "ibv_post_send");
    complete();
  }

  void show_datagram() {
    ibv_sge room{reinterpret_cast<std::uintptr_t>(&header_), sizeof header_, region_->lkey};
    ibv_recv_wr request{.sg_list = &room, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(qp_, &request, &refused) == 0, "ibv_post_recv");
    say("qp=" + to_string(qp_->qp_num));
    ibv_wc completion = complete();
    ibv_ah_attr reply{};
    require(ibv_init_ah_from_wc(context_, 1, &completion, &header_, &reply) == 0,
            "ibv_init_ah_from_wc");
    // An IPv4 header fills the second half, which puts its time to live here.
    const bool ipv4 = IN6_IS_ADDR_V4MAPPED(reply.grh.dgid.raw);
    say("class=" + to_string(reply.grh.traffic_class) +
        " hops=" + to_string(ipv4 ? header_.dgid.raw[4] : header_.hop_limit));
  }

 private:
  void change(ibv_qp_attr wanted, int mask) {
    errno = ibv_modify_qp(qp_, &wanted, IBV_QP_STATE | mask);
    require(errno == 0, "ibv_modify_qp");
  }

  ibv_wc complete() {
    ibv_wc completion{};
    while (ibv_poll_cq(qp_->send_cq, 1, &completion) == 0) usleep(1000);
    if (completion.status != IBV_WC_SUCCESS) die(ibv_wc_status_str(completion.status));
    return completion;
  }

  ibv_context* context_;
  ibv_pd* pd_;
  ibv_qp* qp_ = nullptr;
  ibv_mr* region_ = nullptr;
  ibv_grh header_{};
};

void run(const std::vector<std::string>& words) {
  const auto is = [&](const char* verb, std::size_t operands) {
    return words.size() == 1 + operands && words[0] == verb;
  };
  if (is("resolve", 3)) return show_resolution(words[1], words[2], std::stoi(words[3]));
  if (is("connect", 2)) return show_connection(words[1], words[2]);
  if (is("accept", 1)) return show_acceptance(words[1]);
  Endpoint end(is("rtr", 2) ? IBV_QPT_UC : IBV_QPT_UD);
  if (is("rtr", 2)) return end.show_rtr(end.vector(words[1], words[2], 1));
  if (is("handle", 2)) return end.show_handle(end.vector(words[1], words[2], 1));
  if (is("receive", 0)) return end.show_datagram();
  if (is("send", 3)) return end.send(end.vector(words[1], words[2], 9), std::stoul(words[3]));
  die("usage: see the start of routes.cpp");
}

}  // namespace
}  // namespace client

int main(int count, char** words) { client::run({words + 1, words + count}); }
