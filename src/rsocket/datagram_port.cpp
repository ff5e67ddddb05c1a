#include "rsocket/datagram_port.hpp"

#include <endian.h>

namespace weft::rs {
namespace {

constexpr std::uint8_t port_number = 1;

Status move_to(ibv_qp* pair, ibv_qp_state state, int mask) {
  ibv_qp_attr attributes{.qp_state = state, .qkey = RDMA_UDP_QKEY, .port_num = port_number};
  return returned(ibv_modify_qp(pair, &attributes, IBV_QP_STATE | mask));
}

Result<std::uint8_t> index_of(ibv_context* device, const ibv_gid& wanted) {
  ibv_port_attr port{};
  WEFT_CHECK(returned(ibv_query_port(device, port_number, &port)));
  for (int index = 0; index < port.gid_tbl_len; ++index) {
    ibv_gid gid{};
    if (ibv_query_gid(device, port_number, index, &gid) == 0 &&
        std::ranges::equal(gid.raw, wanted.raw))
      return static_cast<std::uint8_t>(index);
  }
  return fail(EADDRNOTAVAIL);
}

}  // namespace

DatagramPort::DatagramPort(const Options& options)
    : send_slots_(std::min<int>(options.send_queue, options.send_buffer / largest_datagram)),
      receive_slots_(
          std::min<int>(options.receive_queue, options.receive_buffer / largest_datagram)),
      slots_((send_slots_ + receive_slots_) * slot_size) {}

Status DatagramPort::open(Service& service, ibv_context* device, Token token) {
  WEFT_CHECK(completions_.open(service, device, token, send_slots_ + receive_slots_));
  WEFT_CHECK(slots_.enrol(completions_.domain(), IBV_ACCESS_LOCAL_WRITE));
  ibv_qp_init_attr attributes{.send_cq = completions_.queue(),
                              .recv_cq = completions_.queue(),
                              .cap = {send_slots_, receive_slots_, 1, 1},
                              .qp_type = IBV_QPT_UD,
                              .sq_sig_all = 1};
  WEFT_CHECK(own(pair_, ibv_create_qp(completions_.domain(), &attributes)));
  return restart();
}

// Anyone can break the queue pair, with a datagram that is too long for a receive.
Status DatagramPort::restart() {
  WEFT_CHECK(move_to(pair_.get(), IBV_QPS_RESET, 0));
  completions_.drain([](const ibv_wc& /*flushed*/) {});
  broken_ = false;
  sending_ = 0;
  WEFT_CHECK(move_to(pair_.get(), IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
  for (std::uint32_t index = 0; index < receive_slots_; ++index)
    WEFT_CHECK(post_receive(send_slots_ + index));
  WEFT_CHECK(move_to(pair_.get(), IBV_QPS_RTR, 0));
  return move_to(pair_.get(), IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

Status DatagramPort::post_receive(std::uint64_t index) {
  ibv_sge part = slots_.part(index * slot_size, slot_size);
  ibv_recv_wr request{.wr_id = index, .sg_list = &part, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return returned(ibv_post_recv(pair_.get(), &request, &refused));
}

Result<DatagramPort::Route> DatagramPort::find_route(const Address& local, const Address& peer) {
  rdma_cm_id* made = nullptr;
  WEFT_CHECK(checked(rdma_create_id(nullptr, &made, nullptr, RDMA_PS_UDP)));
  const Owned<rdma_cm_id> id(made);
  Address source = local.is_any() ? Address{.family = peer.family} : local;
  source.port = 0;
  WEFT_CHECK(checked(
      rdma_resolve_addr(made, source.native().get(), peer.native().get(), resolve_timeout_ms)));
  WEFT_CHECK(checked(rdma_resolve_route(made, resolve_timeout_ms)));

  if (id->verbs != pair_->context) return fail(EXDEV);
  const ibv_sa_path_rec& path = *id->route.path_rec;
  WEFT_TRY(index, index_of(id->verbs, path.sgid));
  ibv_ah_attr attributes{.grh = {path.dgid, be32toh(path.flow_label), index, path.hop_limit},
                         .dlid = be16toh(path.dlid),
                         .is_global = 1,
                         .port_num = port_number};
  source = Address::from(id->route.addr.src_storage);
  source.port = local.port;
  Route route{.header = UdHeader{source}.encode()};
  WEFT_CHECK(own(route.handle, ibv_create_ah(completions_.domain(), &attributes)));
  route.most_data = std::min(128U << path.mtu, largest_datagram) - route.header.size;
  return route;
}

Status DatagramPort::send(Cursor& from, const Route& route, std::uint32_t qpn) {
  ibv_sge part = slots_.part(next_send_ * slot_size, route.header.size + from.left());
  std::byte* const start = slot(next_send_).data();
  from.gather(std::copy_n(route.header.bytes.data(), route.header.size, start), from.left());
  ibv_send_wr request{.wr_id = next_send_,
                      .sg_list = &part,
                      .num_sge = 1,
                      .opcode = IBV_WR_SEND,
                      .wr = {.ud = {route.handle.get(), qpn, RDMA_UDP_QKEY}}};
  ibv_send_wr* refused = nullptr;
  WEFT_CHECK(returned(ibv_post_send(pair_.get(), &request, &refused)));
  next_send_ = (next_send_ + 1) % send_slots_;
  ++sending_;
  return {};
}

}  // namespace weft::rs
