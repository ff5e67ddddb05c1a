#include "keeper/mouth.hpp"

#include "base/ip_socket.hpp"
#include "wire/icrc.hpp"

namespace weft::keeper {

using link::udp::Destination;
using wire::CmKind;

void Mouth::respond(const Ledger::Terms& from, wire::Syndrome syndrome, wire::Psn psn,
                    std::uint32_t msn) {
  if (!wire::is_reliable(from.service)) return;
  send(from.to,
       {.service = from.service,
        .operation = wire::Operation::acknowledge,
        .flags = wire::Run::first | wire::Run::last,
        .syndrome = syndrome,
        .dest_qp = {from.peer_qp.value & wire::mask24},
        .psn = psn + 0,
        .msn = msn & wire::mask24},
       {});
}

void Mouth::take_leave(const Ledger::Terms& connection) {
  const CmKind kind = connection.farewell;
  if (kind != CmKind::disconnect_request && kind != CmKind::disconnect_reply &&
      kind != CmKind::reject)
    return;
  send(connection.to, wire::management_run,
       wire::encode({.kind = kind,
                     .transaction = connection.transaction,
                     .sender_id = connection.own_id,
                     .receiver_id = connection.peer_id,
                     .guid = connection.guid,
                     .qpn = connection.peer_qp.value,
                     .about = connection.about,
                     .reason = connection.reason}));
}

void Mouth::send(const Destination& to, const wire::Run& run, std::span<const std::byte> payload) {
  if (!prepare(to)) return;
  const wire::PacketLayout layout(run);
  std::vector<std::byte> packet(layout.size());
  std::copy(payload.begin(), payload.end(), &packet[layout.payload_offset()]);
  layout.write(packet.data(), run);
  wire::seal({to.source, to.address, socket_.port}, packet);
  (void)ip_socket::send_to(socket_.socket, {to.address, wire::roce_port, to.interface_index},
                           packet);
}

Status Mouth::prepare(const Destination& to) {
  if (socket_.socket && to == prepared_for_) return {};
  WEFT_TRY(socket, link::udp::open_sending_socket({to.source, 0, to.interface_index}, false));
  const bool v4 = to.source.is_v4();
  const int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
  ip_socket::leave_by(socket.socket, v4 ? AF_INET : AF_INET6, to.interface_index);
  // Without the bits of ECN, as the program sends it.
  ip_socket::set(socket.socket, level, v4 ? IP_TOS : IPV6_TCLASS, to.traffic_class & 0xFC);
  if (to.hop_limit != 0)
    ip_socket::set(socket.socket, level, v4 ? IP_TTL : IPV6_UNICAST_HOPS, to.hop_limit);
  socket_ = std::move(socket);
  prepared_for_ = to;
  return {};
}

}  // namespace weft::keeper
