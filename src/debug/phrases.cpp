#include "debug/phrases.hpp"

#include <endian.h>

#include "abi/cm/handles.hpp"
#include "debug/room.hpp"

namespace weft::debug::phrases {
namespace {

template <class H>
const typename H::ObjectType* object_if(const HandleBase& handle) {
  return handle.kind == H::name ? &static_cast<const H&>(handle).object() : nullptr;
}

std::string of(std::span<const ibv_sge> list) {
  std::string words;
  for (const ibv_sge& sge : list)
    words += text(" [{} bytes at {:#x} lkey={:#x}]", sge.length, sge.addr, sge.lkey);
  return words;
}

}  // namespace

std::string name_of(const HandleBase& handle) {
  if (const auto* const qp = object_if<QpHandle>(handle))
    return text("qp {:#x}", qp->number().value);
  if (handle.kind == abi::ContextHandle::name) return std::string(handle.device_name());
  if (handle.kind == abi::rdma::EventHandle::name) return "";
  const std::initializer_list<std::pair<const char*, const char*>> short_names{
      {abi::DomainHandle::name, "pd"},
      {RegionHandle::name, "mr"},
      {CqHandle::name, "cq"},
      {abi::SrqHandle::name, "srq"},
      {abi::AhHandle::name, "ah"},
      {abi::WindowHandle::name, "mw"},
      {abi::ChannelHandle::name, "channel"},
      {abi::rdma::IdHandle::name, "id"},
      {abi::rdma::EventChannelHandle::name, "channel"}};
  for (const auto& [kind, name] : short_names) {
    if (handle.kind == kind) return text("{} {}", name, handle.number);
  }
  return text("{} {}", handle.kind, handle.number);
}

std::string portrait_of(const HandleBase& handle) {
  std::string details;
  if (const auto* const qp = object_if<QpHandle>(handle)) {
    const ibv_qp_cap sizes = qp->sizes();
    details =
        text("{} max_send_wr={} max_recv_wr={} max_inline_data={}", verbs::name_of_type(qp->type()),
             sizes.max_send_wr, sizes.max_recv_wr, sizes.max_inline_data);
  } else if (const auto* const region = object_if<RegionHandle>(handle)) {
    details = text("{} bytes at {} lkey={:#x} rkey={:#x} access={}", region->range().length,
                   region->range().memory, region->lkey(), region->grant().key,
                   verbs::describe_rights(region->grant().rights));
  } else if (const auto* const cq = object_if<CqHandle>(handle)) {
    details = text("cqe={}", cq->capacity());
  } else if (const auto* const address = object_if<abi::AhHandle>(handle)) {
    details =
        text("dgid={} dlid={}", address->route().destination.to_string(), address->route().lid);
  }
  return details.empty() ? name_of(handle) : text("{} {{{}}}", name_of(handle), details);
}

std::string of(const ibv_qp_attr& attributes, int mask) {
  std::string words;
  const auto add = [&](int bit, const std::string& phrase) {
    if ((mask & bit) != 0) words += (words.empty() ? "" : " ") + phrase;
  };
  const std::uint32_t state = verbs::raw_value(attributes.qp_state);
  add(IBV_QP_STATE,
      state <= IBV_QPS_ERR ? verbs::name_of(attributes.qp_state) : text("qp_state={}", state));
  add(IBV_QP_PORT, text("port_num={}", attributes.port_num));
  add(IBV_QP_PKEY_INDEX, text("pkey_index={}", attributes.pkey_index));
  add(IBV_QP_QKEY, text("qkey={:#x}", attributes.qkey));
  add(IBV_QP_ACCESS_FLAGS,
      text("qp_access_flags={}", verbs::describe_rights(attributes.qp_access_flags)));
  const ibv_ah_attr& address = attributes.ah_attr;
  add(IBV_QP_AV, address.is_global == 0
                     ? text("dlid={}", address.dlid)
                     : text("dgid={} sgid_index={}", verbs::from_gid(address.grh.dgid).to_string(),
                            address.grh.sgid_index));
  add(IBV_QP_PATH_MTU, text("path_mtu={}", 128U << (verbs::raw_value(attributes.path_mtu) & 7)));
  add(IBV_QP_DEST_QPN, text("dest_qp_num={:#x}", attributes.dest_qp_num));
  add(IBV_QP_RQ_PSN, text("rq_psn={:#x}", attributes.rq_psn));
  add(IBV_QP_SQ_PSN, text("sq_psn={:#x}", attributes.sq_psn));
  add(IBV_QP_MAX_DEST_RD_ATOMIC, text("max_dest_rd_atomic={}", attributes.max_dest_rd_atomic));
  add(IBV_QP_MAX_QP_RD_ATOMIC, text("max_rd_atomic={}", attributes.max_rd_atomic));
  add(IBV_QP_MIN_RNR_TIMER, text("min_rnr_timer={}", attributes.min_rnr_timer));
  add(IBV_QP_TIMEOUT, text("timeout={}", attributes.timeout));
  add(IBV_QP_RETRY_CNT, text("retry_cnt={}", attributes.retry_cnt));
  add(IBV_QP_RNR_RETRY, text("rnr_retry={}", attributes.rnr_retry));
  return words;
}

std::string of(const verbs::SendRequest& request, ibv_qp_type type) {
  std::string words = text("{} wr_id={:#x}", verbs::name_of_opcode(request.opcode), request.id);
  words += request.has(IBV_SEND_INLINE) ? text(" [{} bytes inline]", request.length)
                                        : of(request.sges());
  if (type == IBV_QPT_UD) {
    words += text(" remote_qpn={:#x} remote_qkey={:#x}", request.datagram.qp.value,
                  request.datagram.qkey);
  } else if (request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
             verbs::fetches(request.opcode)) {
    words += text(" remote_addr={:#x} rkey={:#x}", request.remote_address, request.remote_key);
  }
  if (request.opcode == IBV_WR_SEND_WITH_IMM || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
    words += text(" imm_data={:#x}", be32toh(request.immediate));
  if (request.has(IBV_SEND_SIGNALED)) words += " signaled";
  if (request.has(IBV_SEND_SOLICITED)) words += " solicited";
  if (request.has(IBV_SEND_FENCE)) words += " fence";
  return words;
}

std::string of(const ibv_recv_wr& request) {
  return text("wr_id={:#x}{}", request.wr_id, of(std::span(request.sg_list, request.num_sge)));
}

std::string of(const ibv_wc& wc, bool sent) {
  std::string words = text("{} wr_id={:#x} of qp {:#x} {}", sent ? "send" : "receive", wc.wr_id,
                           wc.qp_num, verbs::name_of(wc.status));
  if (wc.status != IBV_WC_SUCCESS) return words;
  words += text(" byte_len={}", wc.byte_len);
  if ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) words += text(" imm_data={:#x}", be32toh(wc.imm_data));
  return words;
}

}  // namespace weft::debug::phrases
