#include "harness/node.hpp"

#include <stdexcept>

#include "harness/fake_wire.hpp"
#include "inspect/explain.hpp"

namespace weft::test {
namespace {

constexpr std::uint32_t all_rights = IBV_ACCESS_LOCAL_WRITE | verbs::remote_rights;
constexpr verbs::CompletionQueue::Options cq_options{.entries = 255};

// GoogleTest reports the exception as the failure of the running test.
void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}
void require(const Status& status, const char* what) { require(static_cast<bool>(status), what); }

IpAddress documentation_address(std::uint8_t host) {
  return IpAddress::from_v4(std::array<std::uint8_t, 4>{192, 0, 2, host}.data());
}

verbs::Port port_at(const IpAddress& address) {
  verbs::Port port;
  port.gids[0].gid = address;
  return port;
}

Statuses take(verbs::CompletionQueue& cq, std::uint64_t& polled, ibv_wc& last) {
  Statuses statuses;
  while (cq.size() != 0) {
    last = cq.pop().wc;
    require(last.wr_id == polled++, "a completion is missing, repeated or out of order");
    statuses.push_back(last.status);
  }
  return statuses;
}

}  // namespace

Node::Node(Timers& timers, transport::Network& network, std::uint8_t number)
    : address(documentation_address(number)),
      device(*this, locks, {port_at(address)}, wire::Slot{number}),
      engine(device, core, timers, network, turns),
      original_(Dice(number).bytes(margin + region_size + margin)),
      memory_(original_),
      context_(device, device.ports[0], std::move(*EventTokens::create())),
      domain_(context_),
      send_cq_(context_, cq_options),
      receive_cq_(context_, cq_options),
      region_(std::make_unique<verbs::Region>(
          domain_, verbs::Region::Range{&memory_[margin], region_size, iova, all_rights}, nullptr)),
      key_(region_->grant().key) {
  inspect::set_quiet(true);
  device.engines.unify();
}

void Node::create_queue_pair(ibv_qp_type type) {
  const verbs::QueuePair::Options options{.type = type,
                                          .sizes = {64, 64, 2, 2, 64},
                                          .signal_all = true,
                                          .domain = &domain_,
                                          .send_cq = &send_cq_,
                                          .receive_cq = &receive_cq_};
  qp_ = std::move(*verbs::QueuePair::create(context_, options));
  sends_posted_ = sends_polled_ = receives_posted_ = receives_polled_ = 0;
}

void Node::connect(const Node& peer, const Terms& terms) {
  peer_ = &peer;
  ibv_qp_attr wanted{.path_mtu = terms.path_mtu,
                     .qkey = qkey,
                     .rq_psn = (first_psn + terms.rq_psn_skew).value,
                     .sq_psn = first_psn.value,
                     .dest_qp_num = peer.qp().number().value,
                     .qp_access_flags = verbs::remote_rights,
                     .ah_attr = {.grh = {.dgid = verbs::to_gid(peer.address)},
                                 .is_global = 1,
                                 .port_num = verbs::port_number},
                     .max_rd_atomic = terms.read_depth,
                     .max_dest_rd_atomic = terms.read_depth,
                     .min_rnr_timer = terms.min_rnr_timer,
                     .port_num = verbs::port_number,
                     .timeout = terms.timeout,
                     .retry_cnt = terms.retry_cnt,
                     .rnr_retry = terms.rnr_retry};
  const auto step = [&](ibv_qp_state state, int always, int if_connected, int if_reliable) {
    wanted.qp_state = state;
    const int mask = IBV_QP_STATE | always | (terms.type != IBV_QPT_UD ? if_connected : 0) |
                     (terms.type == IBV_QPT_RC ? if_reliable : 0);
    require(qp_->modify(wanted, mask), "a step to RTS was refused");
  };
  step(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (terms.type == IBV_QPT_UD ? IBV_QP_QKEY : 0),
       IBV_QP_ACCESS_FLAGS, 0);
  step(IBV_QPS_RTR, 0, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  step(IBV_QPS_RTS, IBV_QP_SQ_PSN, 0,
       IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void Node::move_to(ibv_qp_state state) {
  require(qp_->modify({.qp_state = state}, IBV_QP_STATE), "a change of state was refused");
}

void Node::post(const Work& work) {
  const std::uint64_t start = (work.flags & IBV_SEND_INLINE) != 0
                                  ? reinterpret_cast<std::uintptr_t>(memory().data())
                                  : iova;
  // Two pieces, so that packets and resends begin in the middle of a list.
  const std::uint32_t head = posts_in_one_piece ? work.length : work.length / 3;
  std::array list{ibv_sge{start + work.local, head, key_},
                  ibv_sge{start + work.local + head, work.length - head, key_}};
  ibv_send_wr request{.wr_id = sends_posted_++,
                      .sg_list = list.data(),
                      .num_sge = posts_in_one_piece ? 1 : 2,
                      .opcode = work.opcode,
                      .send_flags = work.flags};
  request.imm_data = immediate;
  const bool datagram = qp_->type() == IBV_QPT_UD;
  if (datagram) {
    request.wr.ud = {nullptr, peer_->qp().number().value, qkey};
  } else if (verbs::is_atomic(work.opcode)) {
    request.wr.atomic = {iova + work.remote, work.compare_add, work.swap, peer_->key_};
  } else {
    request.wr.rdma = {iova + work.remote, peer_->key_};
  }
  const wire::Route route{.source = address, .destination = peer_->address, .global = 1};
  if (posts_in_one_piece && qp_->is_in_full_swing())
    return require(qp_->transport()->post(*qp_, request) == 0, "a send was refused");
  require(qp_->post_send(request, datagram ? &route : nullptr), "a send was refused");
  qp_->ring_doorbell();
}

void Node::post_receive(std::uint32_t length, std::uint32_t offset) {
  const std::uint32_t head = posts_in_one_piece ? length : length / 2;
  std::array list{ibv_sge{iova + offset, head, key_},
                  ibv_sge{iova + offset + head, length - head, key_}};
  require(qp_->post_receive({receives_posted_++, nullptr, list.data(), posts_in_one_piece ? 1 : 2}),
          "a receive was refused");
}

Statuses Node::sent() {
  ibv_wc last{};
  return take(send_cq_, sends_polled_, last);
}

Statuses Node::received() { return take(receive_cq_, receives_polled_, last_receive); }

std::vector<ibv_event_type> Node::events() {
  std::vector<ibv_event_type> types;
  while (const auto event = context_.events().pop()) types.push_back(event->type);
  return types;
}

std::span<std::byte> Node::memory(std::uint32_t offset, std::uint32_t length) {
  return {&memory_[margin + offset], length};
}

std::uint64_t& Node::word(std::uint32_t offset) {
  return *reinterpret_cast<std::uint64_t*>(&memory_[margin + offset]);
}

bool Node::surroundings_intact() const {
  const std::span<const std::byte> now = memory_;
  const std::span<const std::byte> then = original_;
  return same(now.first(margin), then.first(margin)) && same(now.last(margin), then.last(margin));
}

}  // namespace weft::test
