// Queue pairs, apart from posting.
#include "abi/resolving.hpp"
#include "abi/settling.hpp"
#include "abi/verbs_handles.hpp"
#include "abi/xrc_targets.hpp"

namespace weft::abi {
namespace {

using inspect::refuse;
using verbs::QueuePair;

// Middleware tries vendor types and optional features and falls back, so most refusals here are
// not explained.
Result<ibv_qp_type> check_type_and_extensions(const ibv_qp_init_attr_ex& attributes,
                                              const verbs::Dialect& dialect) {
  const std::uint32_t type = verbs::raw_value(attributes.qp_type);
  if (type == IBV_QPT_RAW_PACKET)
    return refuse(EOPNOTSUPP, "ibv_create_qp: the device has no raw packet queue pairs");
  if (type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_UD && type != IBV_QPT_XRC_SEND &&
      type != IBV_QPT_XRC_RECV) {
    if (type == IBV_QPT_DRIVER) return fail(EOPNOTSUPP);
    return refuse(EINVAL, "ibv_create_qp: qp_type {} is not a type", type);
  }
  constexpr std::uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                                  IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const auto has = [&](std::uint32_t field) { return (attributes.comp_mask & field) != 0; };
  if (has(~known) ||
      (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) &&
       (attributes.create_flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) != 0) ||
      (has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
       (attributes.send_ops_flags & ~RequestBuilder::operations_of(attributes.qp_type, dialect)) !=
           0)) {
    return fail(EOPNOTSUPP);
  }
  return attributes.qp_type;
}

Result<QueuePair::Options> options_from(const ibv_qp_init_attr_ex& attributes,
                                        const verbs::Context& context) {
  WEFT_TRY(type, check_type_and_extensions(attributes, context.device().dialect));
  const auto has = [&](std::uint32_t field) { return (attributes.comp_mask & field) != 0; };
  const bool sends = type != IBV_QPT_XRC_RECV;
  const bool receives = sends && type != IBV_QPT_XRC_SEND;
  WEFT_TRY(domain, parent_of<DomainHandle>(
                       sends && has(IBV_QP_INIT_ATTR_PD) ? attributes.pd : nullptr, context));
  WEFT_TRY(xrc_domain,
           parent_of<XrcDomainHandle>(
               !sends && has(IBV_QP_INIT_ATTR_XRCD) ? attributes.xrcd : nullptr, context));
  WEFT_TRY(send_cq, parent_of<CqHandle>(sends ? attributes.send_cq : nullptr, context));
  WEFT_TRY(receive_cq, parent_of<CqHandle>(receives ? attributes.recv_cq : nullptr, context));
  WEFT_TRY(shared_queue, parent_of<SrqHandle>(receives ? attributes.srq : nullptr, context));
  return QueuePair::Options{
      .type = type,
      .sizes = attributes.cap,
      .signal_all = attributes.sq_sig_all != 0,
      .hears_own_multicast = !has(IBV_QP_INIT_ATTR_CREATE_FLAGS) || attributes.create_flags == 0,
      .domain = domain,
      .xrc_domain = xrc_domain,
      .send_cq = send_cq,
      .receive_cq = receive_cq,
      .shared_queue = shared_queue};
}

ibv_qp_cap sizes_of(const QpHandle& handle) {
  ibv_qp_cap sizes = handle.object().sizes();
  sizes.max_send_wr = handle.storage.send_depth;
  return sizes;
}

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attributes) {
  return pointer_or_null(
      locked("ibv_create_qp_ex", [&] { return create_qp(context, *attributes); }));
}

/// May release the lock.
Result<ibv_qp_attr> with_resolved_address(ibv_qp* qp, ibv_qp_attr attributes, int mask,
                                          Lock& held) {
  WEFT_TRY(handle, handle_of<QpHandle>(qp));
  if ((mask & IBV_QP_AV) == 0 || handle->object().type() == IBV_QPT_UD) return attributes;
  WEFT_TRY(hop_limit, resolve_address_vector(handle->object().port(), attributes.ah_attr,
                                             "ibv_modify_qp", held));
  attributes.ah_attr.grh.hop_limit = hop_limit;
  return attributes;
}

}  // namespace

ibv_qp_init_attr_ex extend(const ibv_qp_init_attr& attributes, ibv_pd* domain) {
  ibv_qp_init_attr_ex extended{.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = domain};
  // The extended structure begins with the plain one, up to the padding after it.
  std::memcpy(&extended, &attributes, offsetof(ibv_qp_init_attr_ex, comp_mask));
  return extended;
}

Result<QpHandle*> publish_qp(ibv_context* context, std::shared_ptr<QueuePair> object,
                             void* qp_context) {
  WEFT_TRY(handle, library.session->handles.adopt<QpHandle>(context, std::move(object)));
  ibv_qp& qp = *handle->face();
  qp.qp_context = qp_context;
  qp.qp_num = handle->object().number().value;
  qp.state = handle->object().state();
  qp.qp_type = handle->object().type();
  return handle;
}

Result<ibv_qp*> create_qp(ibv_context* context, ibv_qp_init_attr_ex& attributes) {
  WEFT_TRY(owner, handle_of<ContextHandle>(context));
  WEFT_TRY(options, options_from(attributes, owner->context));
  WEFT_TRY(object, QueuePair::create(owner->context, options));
  auto builder = (attributes.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0
                     ? std::make_unique<RequestBuilder>()
                     : nullptr;
  if (object->xrc_domain() != nullptr && object->xrc_domain()->file)
    WEFT_CHECK(library.session->adapter->xrc_server().listen(object->number().slot()));
  WEFT_TRY(handle, publish_qp(context, std::move(object), attributes.qp_context));
  ibv_qp& qp = *handle->face();
  qp.pd = options.domain != nullptr ? attributes.pd : nullptr;
  qp.send_cq = options.send_cq != nullptr ? attributes.send_cq : nullptr;
  qp.recv_cq = options.receive_cq != nullptr ? attributes.recv_cq : nullptr;
  qp.srq = options.shared_queue != nullptr ? attributes.srq : nullptr;
  handle->storage.send_depth = settle_size(handle->object().sends(), attributes.cap.max_send_wr);
  settle_size(handle->object().receives(), attributes.cap.max_recv_wr);
  attributes.cap = sizes_of(*handle);
  if (builder) RequestBuilder::install(handle->storage.extended);
  handle->storage.builder = builder.get();
  handle->builder = std::move(builder);
  debug::on_created_qp(handle->object());
  return &qp;
}

Status modify_qp(ibv_qp* qp, const ibv_qp_attr& attributes, int mask) {
  WEFT_TRY(handle, handle_of<QpHandle>(qp));
  if (handle->object().port().removed &&
      ((mask & IBV_QP_STATE) == 0 || verbs::raw_value(attributes.qp_state) != IBV_QPS_ERR))
    return fail(EIO);
  const verbs::Custody custody(handle->object());
  WEFT_CHECK(handle->object().modify(attributes, mask));
  if ((mask & IBV_QP_STATE) != 0) qp->state = attributes.qp_state;
  if (handle->object().state() == IBV_QPS_RESET) debug::on_reset(handle->object());
  return {};
}

Status destroy_qp(ibv_qp* qp, Lock& held) {
  WEFT_TRY(going, handle_of<QpHandle>(qp));
  settle_queue_pair(going->object(), held);
  WEFT_TRY(handle, handle_of<QpHandle>(qp));
  if (handle->object().groups() != 0) {
    if (debug::on_still_in_use(qp)) return fail(EBUSY);
    return refuse(EBUSY, "ibv_destroy_qp: QP {:#x} is still attached to {} multicast groups",
                  qp->qp_num, handle->object().groups());
  }
  if (handle->object().type() == IBV_QPT_XRC_RECV) return close_target(*handle, held);
  return destroy<QpHandle>(qp, held);
}

void install_qp_calls(verbs_context& context) {
  context.create_qp_ex = create_qp_ex;
  context.open_qp = open_target;
}

WEFT_EXPORT ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return pointer_or_null(locked("ibv_create_qp", [&]() -> Result<ibv_qp*> {
    WEFT_CHECK(handle_of<DomainHandle>(pd));
    ibv_qp_init_attr_ex extended = extend(*qp_init_attr, pd);
    WEFT_TRY(qp, create_qp(pd->context, extended));
    qp_init_attr->cap = extended.cap;
    return qp;
  }));
}

WEFT_EXPORT ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  return pointer_or_null(locked("ibv_qp_to_qp_ex", [&]() -> Result<ibv_qp_ex*> {
    WEFT_TRY(handle, handle_of<QpHandle>(qp));
    if (!handle->builder) return fail(EOPNOTSUPP);
    return &handle->storage.extended;
  }));
}

WEFT_EXPORT int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return errno_or_zero(locked("ibv_modify_qp", [&](Lock& held) -> Status {
    WEFT_CHECK(handle_of<QpHandle>(qp));
    debug::on_modifying(*attr, attr_mask);
    WEFT_TRY(wanted, with_resolved_address(qp, *attr, attr_mask, held));
    WEFT_TRY(handle, handle_of<QpHandle>(qp));
    if (const auto target = foreign_target(*handle)) {
      WEFT_CHECK(target->order(xrc::Order::Kind::modify, held, wanted, attr_mask));
      if ((attr_mask & IBV_QP_STATE) != 0) qp->state = attr->qp_state;
      return {};
    }
    const std::uint32_t state = verbs::raw_value(attr->qp_state);
    if ((attr_mask & IBV_QP_STATE) != 0 && (state == IBV_QPS_RESET || state == IBV_QPS_ERR)) {
      settle_queue_pair(handle->object(), held);
    } else {
      catch_up(handle->object());
    }
    WEFT_CHECK(modify_qp(qp, wanted, attr_mask));
    debug::on_modified(handle->object(), attr_mask);
    return {};
  }));
}

WEFT_EXPORT int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/,
                             ibv_qp_init_attr* init_attr) {
  return errno_or_zero(locked("ibv_query_qp", [&](Lock& held) -> Status {
    WEFT_TRY(asked, handle_of<QpHandle>(qp));
    if (const auto target = foreign_target(*asked))
      WEFT_CHECK(target->order(xrc::Order::Kind::query, held));
    WEFT_TRY(handle, handle_of<QpHandle>(qp));
    QueuePair& object = handle->object();
    const verbs::Custody custody(object);
    *attr = object.query();
    attr->cur_qp_state = qp->state = object.state();
    attr->cap = sizes_of(*handle);
    attr->sq_draining = object.state() == IBV_QPS_SQD && object.transport()->sending() ? 1 : 0;
    *init_attr = {qp->qp_context,
                  qp->send_cq,
                  qp->recv_cq,
                  qp->srq,
                  attr->cap,
                  object.type(),
                  object.sends().signals_all() ? 1 : 0};
    return {};
  }));
}

WEFT_EXPORT int ibv_destroy_qp(ibv_qp* qp) {
  return errno_or_zero(locked("ibv_destroy_qp", [&](Lock& held) { return destroy_qp(qp, held); }));
}

WEFT_EXPORT int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return errno_or_zero(locked("ibv_attach_mcast", [&]() -> Status {
    WEFT_TRY(handle, handle_of<QpHandle>(qp));
    return handle->object().attach(verbs::from_gid(*gid), lid);
  }));
}

WEFT_EXPORT int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t /*lid*/) {
  return errno_or_zero(locked("ibv_detach_mcast", [&]() -> Status {
    WEFT_TRY(handle, handle_of<QpHandle>(qp));
    return handle->object().detach(verbs::from_gid(*gid));
  }));
}

}  // namespace weft::abi
