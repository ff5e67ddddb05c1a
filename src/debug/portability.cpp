#include "debug/portability.hpp"

#include "base/threads.hpp"

namespace weft::debug {

void PortabilityChecks::on_modified(verbs::QueuePair& qp, int mask) {
  const ibv_mtu asked = qp.attributes().path_mtu;
  if ((mask & IBV_QP_PATH_MTU) == 0 || asked <= qp.port().active_mtu) return;
  ledger_.report(Mistake::unportable, qp.face,
                 text("path_mtu is {} and the port's active_mtu is {}, which works only within one "
                      "host; take it from ibv_query_port",
                      wire::mtu_bytes(asked), wire::mtu_bytes(qp.port().active_mtu)));
}

void PortabilityChecks::on_announcing_old(const verbs::CompletionQueue& cq) {
  lucky_[&cq] = this_thread();
}

void PortabilityChecks::on_awaiting_event(const verbs::Object& channel) {
  std::erase_if(lucky_, [&](const auto& entry) {
    const auto& cq = static_cast<const verbs::CompletionQueue&>(*entry.first);
    if (cq.channel() != &channel || entry.second != this_thread()) return false;
    ledger_.report(Mistake::unportable, cq.face,
                   "the completion came before ibv_req_notify_cq, and only Mellanox's adapters "
                   "raise an event for it; poll once more between arming and waiting");
    return true;
  });
}

void spoil_if_failed(ibv_wc& wc) {
  if (wc.status == IBV_WC_SUCCESS) return;
  wc.opcode = (wc.opcode & IBV_WC_RECV) != 0 ? IBV_WC_SEND : IBV_WC_RECV;
  wc.byte_len = wc.imm_data = wc.src_qp = 0xBAAD'F00D;
}

}  // namespace weft::debug
