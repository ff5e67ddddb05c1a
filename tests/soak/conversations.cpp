#include <arpa/inet.h>

#include "party.hpp"

namespace suite {
namespace {

constexpr std::uint8_t private_size = 40;

class CmConversation {
 public:
  explicit CmConversation(Party& party) : party_(party) {}

  void play() {
    party_.is_server ? answer() : dial();
    party_.exercise(id_->qp);
    party_.call([&] { return rdma_disconnect(id_); });
    expect(RDMA_CM_EVENT_DISCONNECTED);
    party_.meet();
  }

 private:
  rdma_cm_id* make_id() {
    return party_.make([&] {
      rdma_cm_id* id = nullptr;
      return rdma_create_id(events_, &id, nullptr, RDMA_PS_TCP) == 0 ? id : nullptr;
    });
  }

  /// Gives the id that the event is about.
  rdma_cm_id* expect(rdma_cm_event_type type, bool has_data = false, Where where = {}) {
    party_.await([&] { return is_readable(events_->fd); }, rdma_event_str(type), where);
    rdma_cm_event* event = nullptr;
    party_.call([&] { return rdma_get_cm_event(events_, &event); }, where);
    const rdma_cm_event copy = *event;
    if (copy.event == type && has_data) {
      EXPECT_EQ(
          std::memcmp(copy.param.conn.private_data, private_bytes(private_size), private_size), 0);
    }
    ok(rdma_ack_cm_event(event), where);
    // Nobody may be told that a listener which exists does not.
    EXPECT_FALSE(copy.event == RDMA_CM_EVENT_REJECTED && copy.status == 8);
    if (copy.event != type) party_.give_up(rdma_event_str(copy.event), where);
    return copy.id;
  }

  void make_qp() {
    party_.furnish(id_->verbs);
    ibv_qp_init_attr request = party_.qp_request(IBV_QPT_RC);
    party_.call([&] { return rdma_create_qp(id_, party_.pd, &request); });
    party_.defer([id = id_] { return rdma_destroy_qp(id), 0; });
  }

  void dial() {
    id_ = make_id();
    party_.meet();
    Endpoint server = party_.peers_card().endpoint;
    party_.call([&] { return rdma_resolve_addr(id_, nullptr, server.native(), 1000); });
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    party_.call([&] { return rdma_resolve_route(id_, 1000); });
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    make_qp();
    party_.call([&] { return rdma_connect(id_, &parameters_); });
    expect(RDMA_CM_EVENT_ESTABLISHED, true);
  }

  void answer() {
    rdma_cm_id* const listener = make_id();
    party_.call([&] { return rdma_bind_addr(listener, Endpoint().native()); });
    party_.call([&] { return rdma_listen(listener, 1); });
    party_.own_card().endpoint = Endpoint(rdma_get_local_addr(listener));
    party_.meet();
    id_ = party_.own(expect(RDMA_CM_EVENT_CONNECT_REQUEST, true));
    make_qp();
    party_.call([&] {
      const int result = rdma_accept(id_, &parameters_);
      if (result != 0 && (errno == EINVAL || errno == ECONNRESET))
        party_.give_up("The caller has left");
      return result;
    });
    expect(RDMA_CM_EVENT_ESTABLISHED);
  }

  Party& party_;
  rdma_event_channel* events_ = party_.make(rdma_create_event_channel);
  rdma_cm_id* id_ = nullptr;
  rdma_conn_param parameters_ = parameters(private_size);
};

class VerbsConversation {
 public:
  explicit VerbsConversation(Party& party) : party_(party) {}

  void play() {
    ibv_device** devices = nullptr;
    party_.call([&] { return (devices = ibv_get_device_list(nullptr)) == nullptr ? -1 : 0; });
    ibv_context* const context = party_.make([&] { return ibv_open_device(devices[0]); });
    ibv_free_device_list(devices);
    party_.furnish(context);
    party_.call([&] { return ibv_query_port(context, port_number, &port_); });
    party_.call([&] { return ibv_query_gid(context, port_number, flags.gid_index, &gid_); });
    ibv_qp* const connected = make_qp(IBV_QPT_RC, party_.own_card().connected);
    ibv_qp* const datagram = make_qp(IBV_QPT_UD, party_.own_card().datagram);
    party_.meet();
    EXPECT_EQ(std::memcmp(&gid_, &party_.peers_card().connected.gid, sizeof gid_), 0)
        << "Two processes of one host have different GIDs";
    bring_up(connected, party_.peers_card().connected);
    bring_up(datagram, party_.peers_card().datagram);
    party_.exercise(connected);
    exchange_datagrams(datagram);
  }

 private:
  ibv_qp* make_qp(ibv_qp_type type, Address& address) {
    ibv_qp_init_attr request = party_.qp_request(type);
    ibv_qp* const qp = party_.make([&] { return ibv_create_qp(party_.pd, &request); });
    address = {gid_, port_.lid, qp->qp_num};
    return qp;
  }

  void bring_up(ibv_qp* qp, const Address& peer) {
    const QpOptions options{.type = qp->qp_type, .timeout = 18};
    for (const ibv_qp_state to : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
      party_.call([&] { return transition_on(port_, to, peer, options).apply(qp); });
  }

  /// Those sent during the shortage may be lost. Later ones, by the same handles, must arrive.
  void exchange_datagrams(ibv_qp* qp) {
    Address group{.qpn = 0xFF'FFFF};
    inet_pton(AF_INET6, "::ffff:239.1.2.3", &group.gid);
    if (party_.is_server) {
      party_.call([&] { return ibv_attach_mcast(qp, &group.gid, 0); });
      party_.defer([=] { return ibv_detach_mcast(qp, &group.gid, 0); });
      for (int i = 0; i < 4; ++i) party_.call([&] { return try_receive(qp, {party_.memory}); });
    }
    party_.meet();
    std::vector<Work> messages;
    for (const Address& to : {party_.peers_card().datagram, group}) {
      if (party_.is_server) break;
      ibv_ah_attr route = route_on(port_, to);
      ibv_ah* const ah = party_.make([&] { return ibv_create_ah(party_.pd, &route); });
      messages.push_back(send_of(party_.memory.first(8)).to(ah, to.qpn));
      party_.call([&] { return try_post(qp, messages.back()); });
      party_.complete();
    }
    party_.meet();
    end_shortage();
    party_.meet();
    for (Work& message : messages) {
      ok(try_post(qp, message.immediate(1)));
      party_.complete();
    }
    for (int late = 0; party_.is_server && late < 2;)
      late += (party_.complete().wc_flags & IBV_WC_WITH_IMM) != 0 ? 1 : 0;
    party_.meet();
  }

  Party& party_;
  ibv_port_attr port_{};
  ibv_gid gid_{};
};

}  // namespace

void converse_through_rdma_cm(Party& party) { CmConversation(party).play(); }
void converse_through_verbs(Party& party) { VerbsConversation(party).play(); }

}  // namespace suite
