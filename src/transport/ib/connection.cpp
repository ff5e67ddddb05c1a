#include "transport/ib/connection.hpp"

namespace weft::transport::ib {
namespace {

wire::Service service_of(ibv_qp_type type) {
  if (type == IBV_QPT_RC) return wire::Service::rc;
  return type == IBV_QPT_UC ? wire::Service::uc : wire::Service::xrc;
}

void deputize(const verbs::QueuePair& qp, const Peer& peer, const Responder& responder) {
  if (!peer.reliable()) return;
  peer.path->deputize({peer.service, peer.own_qp, peer.qp, responder.expected(),
                       qp.attributes().rnr_retry == endless_rnr_retries});
}

}  // namespace

Connection::Connection(verbs::QueuePair& qp, Timers& timers, Network& network, Turns& turns,
                       std::shared_ptr<Path> path)
    : qp_(qp),
      timers_(timers),
      network_(network),
      turns_(turns),
      peer_{std::move(path),
            service_of(qp.type()),
            qp.number(),
            {qp.attributes().dest_qp_num},
            wire::mtu_bytes(qp.attributes().path_mtu)},
      requester_(qp, peer_, timers),
      responder_(qp, peer_) {
  if (qp.xrc_domain() != nullptr && qp.xrc_domain()->file) {
    relay_ = std::make_unique<Relay>(qp, responder_, *network.courier());
    responder_.relay_by(*relay_);
  }
  requester_.follow_path(turns, timers);
  peer_.path->count_users(1);
  deputize(qp_, peer_, responder_);
}

void Connection::report(ibv_qp_attr& attributes) const {
  attributes.sq_psn = requester_.next_psn().value;
  attributes.rq_psn = responder_.expected().value;
}

void Connection::on_modified(int mask) {
  if ((mask & IBV_QP_SQ_PSN) != 0) requester_.start_at({qp_.attributes().sq_psn});
  if (qp_.state() == IBV_QPS_SQE) requester_.restart();
  if (qp_.state() == IBV_QPS_RTR) return;
  if ((mask & (IBV_QP_ACCESS_FLAGS | IBV_QP_MAX_DEST_RD_ATOMIC)) != 0) {
    recall(Recall::leases);
  }
  if ((mask & IBV_QP_RNR_RETRY) != 0) deputize(qp_, peer_, responder_);
  if ((mask & IBV_QP_AV) != 0) reroute();
}

void Connection::recall(Recall what) {
  if (peer_.direct() != nullptr) peer_.direct()->recall(qp_.number(), what);
}

void Connection::reroute() {
  recall(Recall::leases_and_requests);
  if (auto path = network_.connect(qp_.route(), qp_.number(), peer_.qp)) {
    (*path)->count_users(1);
    std::exchange(peer_.path, std::move(*path))->count_users(-1);
    requester_.follow_path(turns_, timers_);
    deputize(qp_, peer_, responder_);
  }
}

void Connection::stop() {
  if (std::exchange(stopped_, true)) return;
  requester_.stop();
  responder_.stop();
  if (relay_) relay_->stop();
  recall(Recall::leases_and_requests);
  peer_.path->count_users(-1);
}

Drop Connection::receive(const wire::Run& run, Payload payload, const wire::Route* route) {
  if (route == nullptr) [[likely]] {
    return deliver(run, payload);
  }
  if (route->source != qp_.route().destination || route->destination != qp_.route().source) {
    ++qp_.counters().misaddressed;
    return Drop::wrong_address;
  }
  // A packet from a network does not say what MTU its sender had.
  wire::Run packet = run;
  if (packet.length <= peer_.mtu) packet.mtu = peer_.mtu;
  return deliver(packet, payload);
}

Drop Connection::deliver(const wire::Run& run, Payload payload) {
  if (run.service != peer_.service) [[unlikely]] {
    return Drop::wrong_type;
  }
  if (wire::is_response(run.operation)) {
    requester_.on_response(run, payload);
    return Drop::none;
  }
  if (run.service == wire::Service::xrc) [[unlikely]] {
    if (qp_.type() == IBV_QPT_XRC_SEND) return Drop::wrong_type;
    if (relay_) {
      relay_->on_request(run, payload);
      return Drop::none;
    }
  }
  responder_.on_request(run, payload);
  return Drop::none;
}

}  // namespace weft::transport::ib
