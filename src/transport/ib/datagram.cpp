#include "transport/ib/datagram.hpp"

#include "inspect/explain.hpp"
#include "wire/grh.hpp"

namespace weft::transport::ib {

namespace {

using wire::Run;

// On RoCE, mlx5 adapters put the kind of IP header here, and UCX drops datagrams without it.
std::uint8_t completion_sl(const verbs::Port& port, const wire::Route& route) {
  constexpr std::uint8_t udp_over_ipv6 = 0x9;
  constexpr std::uint8_t udp_over_ipv4 = 0xA;
  if (port.infiniband) return route.service_level & 0xF;
  return route.destination.is_v4() ? udp_over_ipv4 : udp_over_ipv6;
}

/// The port that has `gid`, unless that of `qp` has it too.
const verbs::Port* other_port_at(const IpAddress& gid, const verbs::QueuePair& qp) {
  if (!qp.device().ports_differ || qp.port().index_of(gid)) return nullptr;
  return qp.device().port_with(gid);
}

}  // namespace

void DatagramEndpoint::on_modified(int mask) {
  if ((mask & IBV_QP_SQ_PSN) != 0) psn_ = {qp_.attributes().sq_psn};
}

void DatagramEndpoint::transmit() {
  if (retry_.linked()) return;
  while (qp_.state() == IBV_QPS_RTS && !qp_.sends().empty() && send_oldest()) {
  }
}

bool DatagramEndpoint::send_oldest() {
  const verbs::SendRequest& request = qp_.sends()[qp_.sends().oldest()];
  verbs::Device& device = qp_.device();
  const std::uint32_t mtu = wire::mtu_bytes(qp_.port().active_mtu);
  if (const verbs::Port* const other = other_port_at(request.datagram.route.source, qp_)) {
    qp_.fail_send(IBV_WC_LOC_QP_OP_ERR,
                  text("its address handle belongs to the device {}, and the queue pair is on {}",
                       other->name, qp_.port().name));
    return false;
  }
  if (request.length > mtu) {
    qp_.fail_send(IBV_WC_LOC_LEN_ERR, text("a datagram of {} bytes is above the port's MTU of {}",
                                           request.length, mtu));
    return false;
  }
  Segments payload;
  if (const auto resolved = qp_.resolve(request, 0, request.length, payload); !resolved) {
    qp_.fail_send(IBV_WC_LOC_PROT_ERR, device.keys.describe(resolved.error()));
    return false;
  }

  // A Q_Key with its high bit set stands for the queue pair's own.
  const bool own_qkey = request.datagram.qkey >> 31 != 0;
  Run run{.service = wire::Service::ud,
          .operation = wire::Operation::send,
          .flags = Run::first | Run::last,
          .dest_qp = request.datagram.qp,
          .psn = psn_,
          .length = request.length,
          .immediate = request.immediate,
          .mtu = mtu,
          .source_qp = qp_.number(),
          .qkey = own_qkey ? qp_.attributes().qkey : request.datagram.qkey};
  if (request.opcode == IBV_WR_SEND_WITH_IMM) run.flags |= Run::with_immediate;
  if (request.has(IBV_SEND_SOLICITED)) run.flags |= Run::solicited;

  switch (network_.send_datagram(request.datagram.route, run, payload, retry_).outcome) {
    case Sent::blocked:
      return false;
    case Sent::fault:
      qp_.fail_send(IBV_WC_LOC_PROT_ERR, unmapped_page);
      return false;
    case Sent::taken:
      break;
  }
  psn_ = psn_ + 1;
  qp_.counters().count_sent(run.length, 1);
  qp_.complete_send();
  return true;
}

Drop DatagramEndpoint::receive(const Run& run, Payload payload, const wire::Route* route) {
  if (run.service != wire::Service::ud) return Drop::wrong_type;
  inspect::Counters& counters = qp_.counters();
  if (const verbs::Port* const other = other_port_at(route->destination, qp_)) {
    ++counters.misaddressed;
    inspect::explain("QP {:#x} of {} dropped a datagram from QP {:#x}: it was addressed to {}",
                     qp_.number().value, qp_.port().name, run.source_qp.value, other->name);
  } else if (run.qkey != qp_.attributes().qkey) {
    ++counters.qkey_violations;
    inspect::explain("QP {:#x} dropped a datagram from QP {:#x}: its Q_Key is {:#x}, not {:#x}",
                     qp_.number().value, run.source_qp.value, run.qkey, qp_.attributes().qkey);
  } else if (!qp_.receiver().claim()) {
    ++counters.out_of_buffer;
    if (qp_.device().explains_drops) {
      inspect::explain("QP {:#x} dropped a datagram from QP {:#x}: no receive was posted",
                       qp_.number().value, run.source_qp.value);
    }
  } else {
    deliver(run, payload, *route);
  }
  return Drop::none;
}

void DatagramEndpoint::deliver(const Run& run, Payload payload, const wire::Route& route) {
  constexpr std::uint32_t grh_size = sizeof(wire::Grh);
  const verbs::Receiver& receiver = qp_.receiver();
  verbs::Device& device = qp_.device();
  if (receiver.held().length < grh_size + run.length) {
    return qp_.spoil_receive(
        IBV_WC_LOC_LEN_ERR, text("it holds {} bytes, and the datagram needs {}: 40 for the GRH and "
                                 "{} of payload",
                                 receiver.held().length, grh_size + run.length, run.length));
  }
  Segments head;
  Segments body;
  auto resolved = receiver.resolve(device.keys, 0, route.global != 0 ? grh_size : 0, head);
  if (resolved) resolved = receiver.resolve(device.keys, grh_size, run.length, body);
  if (!resolved)
    return qp_.fail_receive(IBV_WC_LOC_PROT_ERR, device.keys.describe(resolved.error()));

  const wire::Grh grh = wire::make_grh(route, run, !device.infiniband);
  if (Payload(grh.data()).place(head) != Placed::done || payload.place(body) != Placed::done) {
    return qp_.fail_receive(IBV_WC_LOC_PROT_ERR, unmapped_page);
  }
  ibv_wc wc{.opcode = IBV_WC_RECV,
            .byte_len = grh_size + run.length,
            .src_qp = run.source_qp.value,
            .wc_flags = route.global != 0 ? unsigned{IBV_WC_GRH} : 0,
            .slid = device.infiniband ? verbs::lid_of(route.source) : std::uint16_t{0},
            .sl = completion_sl(qp_.port(), route)};
  if (run.has(Run::with_immediate)) {
    wc.imm_data = run.immediate;
    wc.wc_flags |= IBV_WC_WITH_IMM;
  }
  qp_.counters().note_traffic();
  qp_.complete_receive(wc, run.has(Run::solicited));
}

}  // namespace weft::transport::ib
