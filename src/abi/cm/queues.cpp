// The queue pair, SRQ and CQs that an id can own.
#include "abi/cm/handles.hpp"
#include "abi/device_list.hpp"

namespace weft::abi::rdma {
namespace {

using inspect::refuse;

Status move_to(IdHandle& id, ibv_qp* qp, ibv_qp_state state, const rdma_conn_param* accepting) {
  ibv_qp_attr attributes{.qp_state = state};
  WEFT_TRY(mask, id.id->connection().queue_pair_attributes(attributes));

  attributes.max_dest_rd_atomic = accepting != nullptr
                                      ? accepting->responder_resources
                                      : std::min(attributes.max_dest_rd_atomic, deepest);
  attributes.max_rd_atomic = accepting != nullptr ? accepting->initiator_depth
                                                  : std::min(attributes.max_rd_atomic, deepest);
  if (qp->qp_type == IBV_QPT_UC || qp->qp_type == IBV_QPT_UD) {
    mask &= ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
  }
  return modify_qp(qp, attributes, mask);
}

/// A UD queue pair needs no peer, so it goes all the way to RTS.
Status initialise(IdHandle& id, ibv_qp* qp) {
  WEFT_CHECK(move_to(id, qp, IBV_QPS_INIT, nullptr));
  if (id.id->type() != IBV_QPT_UD) return {};
  WEFT_CHECK(modify_qp(qp, {.qp_state = IBV_QPS_RTR}, IBV_QP_STATE));
  return modify_qp(qp, {.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

Status make_cq(rdma_cm_id& id, std::uint32_t entries, ibv_comp_channel*& channel, ibv_cq*& cq) {
  if (entries == 0 || cq != nullptr) return {};
  WEFT_TRY(made_channel, create_channel(id.verbs));
  channel = made_channel;
  WEFT_TRY(made_cq, create_cq(id.verbs, {.cqe = entries, .cq_context = &id, .channel = channel}));
  cq = made_cq;
  return {};
}

/// A program that reuses its attributes shares the first id's CQs with later ids, and those CQs
/// then stay, as they do with librdmacm.
template <class H>
void destroy_unless_shared(typename H::FaceType*& owned, Lock& held) {
  const auto* const face = std::exchange(owned, nullptr);
  const H* const handle = library.session->handles.find<H>(face);
  if (handle != nullptr && handle->object().users() == 0) (void)destroy<H>(face, held);
}

void destroy_cqs(rdma_cm_id& id, Lock& held) {
  if (id.qp_type == IBV_QPT_XRC_RECV && id.srq != nullptr) return;
  destroy_unless_shared<CqHandle>(id.recv_cq, held);
  destroy_unless_shared<CqHandle>(id.send_cq, held);
  destroy_unless_shared<ChannelHandle>(id.recv_cq_channel, held);
  destroy_unless_shared<ChannelHandle>(id.send_cq_channel, held);
}

/// It must have its device.
std::uint8_t port_index_of(const rdma_cm_id& id) { return index_of(id.verbs->device).value_or(0); }

Result<ibv_pd*> domain_for(const rdma_cm_id& id, ibv_pd* given, const char* call) {
  if (id.verbs == nullptr)
    return refuse(EINVAL, "{}: the id has no device yet; resolve or bind a specific address first",
                  call);
  if (given != nullptr) return given;
  return id.pd != nullptr ? id.pd : default_domain(port_index_of(id));
}

/// Gives the attributes rdma_cm's own XRC domain, unless they have one.
Status supply_xrc_domain(const rdma_cm_id& id, auto& attributes, std::uint32_t field) {
  if ((attributes.comp_mask & field) != 0 && attributes.xrcd != nullptr) return {};
  CmDefaults& defaults = library.session->cm[port_index_of(id)];
  if (defaults.xrc_domain == nullptr) {
    WEFT_TRY(domain, open_xrc_domain(defaults.context, -1, O_CREAT));
    defaults.xrc_domain = domain;
  }
  attributes.comp_mask |= field;
  attributes.xrcd = defaults.xrc_domain;
  return {};
}

Status complete_for_xrc(rdma_cm_id& id, ibv_srq_init_attr_ex& attributes) {
  WEFT_CHECK(supply_xrc_domain(id, attributes, IBV_SRQ_INIT_ATTR_XRCD));
  if ((attributes.comp_mask & IBV_SRQ_INIT_ATTR_CQ) != 0 && attributes.cq != nullptr) return {};
  WEFT_CHECK(make_cq(id, attributes.attr.max_wr, id.recv_cq_channel, id.recv_cq));
  attributes.comp_mask |= IBV_SRQ_INIT_ATTR_CQ;
  attributes.cq = id.recv_cq;
  return {};
}

Status add_queue_pair(IdHandle& handle, ibv_qp_init_attr_ex& attributes, Lock& held) {
  rdma_cm_id& id = handle.storage;
  if (id.qp_type == IBV_QPT_XRC_RECV)
    WEFT_CHECK(supply_xrc_domain(id, attributes, IBV_QP_INIT_ATTR_XRCD));
  if (attributes.recv_cq == nullptr) {
    WEFT_CHECK(make_cq(id, attributes.cap.max_recv_wr, id.recv_cq_channel, id.recv_cq));
    attributes.recv_cq = id.recv_cq;
  }
  if (attributes.send_cq == nullptr) {
    WEFT_CHECK(make_cq(id, attributes.cap.max_send_wr, id.send_cq_channel, id.send_cq));
    attributes.send_cq = id.send_cq;
  }
  if (attributes.srq == nullptr) attributes.srq = id.srq;
  WEFT_TRY(qp, abi::create_qp(id.verbs, attributes));
  if (const Status initialised = initialise(handle, qp); !initialised) {
    (void)abi::destroy_qp(qp, held);
    return initialised;
  }
  id.qp = qp;
  id.pd = attributes.pd;
  return {};
}

}  // namespace

Status make_ready(IdHandle& id, const rdma_conn_param* accepting) {
  if (id.storage.qp == nullptr) return {};
  WEFT_CHECK(handle_of<QpHandle>(id.storage.qp));
  // INIT again, because the access flags are known only now.
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
    WEFT_CHECK(move_to(id, id.storage.qp, state, accepting));
  return {};
}

void move_to_error(IdHandle& id) {
  // The program may have destroyed the queue pair through verbs, without telling the id.
  if (library.session->handles.find<QpHandle>(id.storage.qp) == nullptr) return;
  (void)modify_qp(id.storage.qp, {.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (!handle.id->has_device())
      return refuse(EINVAL, "rdma_init_qp_attr: the id is not bound to a device yet");
    WEFT_TRY(filled, handle.id->connection().queue_pair_attributes(*attributes));
    *mask = filled;
    return {};
  }));
}

int create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* attributes) {
  return minus_one_or_zero(locked([&](Lock& held) -> Status {
    WEFT_TRY(handle, handle_of<IdHandle>(id));
    if (id->qp != nullptr) return refuse(EINVAL, "rdma_create_qp: the id has a queue pair already");
    ibv_qp_init_attr_ex completed = *attributes;
    WEFT_TRY(
        domain,
        domain_for(*id, (completed.comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? completed.pd : nullptr,
                   "rdma_create_qp"));
    completed.comp_mask |= IBV_QP_INIT_ATTR_PD;
    completed.pd = domain;
    const Status added = add_queue_pair(*handle, completed, held);
    if (added) {
      *attributes = completed;
    } else {
      destroy_cqs(*id, held);
    }
    return added;
  }));
}

int create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attributes) {
  ibv_qp_init_attr_ex extended = extend(*attributes, pd);
  if (create_qp_ex(id, &extended) != 0) return -1;
  std::memcpy(attributes, &extended, offsetof(ibv_qp_init_attr_ex, comp_mask));
  return 0;
}

void destroy_qp(rdma_cm_id* id) {
  (void)locked([&](Lock& held) -> Status {
    WEFT_CHECK(handle_of<IdHandle>(id));
    if (id->qp != nullptr) (void)abi::destroy_qp(std::exchange(id->qp, nullptr), held);
    destroy_cqs(*id, held);
    return {};
  });
}

int create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attributes) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& /*handle*/) -> Status {
    if (id->srq != nullptr) return refuse(EINVAL, "rdma_create_srq: the id has an SRQ already");
    WEFT_TRY(domain, domain_for(*id,
                                (attributes->comp_mask & IBV_SRQ_INIT_ATTR_PD) != 0 ? attributes->pd
                                                                                    : nullptr,
                                "rdma_create_srq"));
    attributes->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
    attributes->pd = domain;
    if ((attributes->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 &&
        verbs::raw_value(attributes->srq_type) == IBV_SRQT_XRC)
      WEFT_CHECK(complete_for_xrc(*id, *attributes));
    WEFT_TRY(srq, abi::create_srq(id->verbs, *attributes));
    id->srq = srq;
    id->pd = domain;
    return {};
  }));
}

int create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attributes) {
  ibv_srq_init_attr_ex extended = extend(*attributes, pd);
  const Status typed = with_id(id, [&](IdHandle& /*handle*/) -> Status {
    extended.comp_mask |= IBV_SRQ_INIT_ATTR_TYPE;
    extended.srq_type = id->qp_type == IBV_QPT_XRC_RECV ? IBV_SRQT_XRC : IBV_SRQT_BASIC;
    return {};
  });
  if (!typed) return minus_one_or_zero(typed);
  if (create_srq_ex(id, &extended) != 0) return -1;
  attributes->attr = extended.attr;
  return 0;
}

void destroy_srq(rdma_cm_id* id) {
  (void)locked([&](Lock& held) -> Status {
    WEFT_CHECK(handle_of<IdHandle>(id));
    if (id->srq == nullptr) return {};
    WEFT_CHECK(destroy<SrqHandle>(std::exchange(id->srq, nullptr), held));
    if (id->qp == nullptr) destroy_cqs(*id, held);
    return {};
  });
}

}  // namespace weft::abi::rdma
