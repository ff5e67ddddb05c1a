// Shared receive queues, apart from posting.
#include "abi/verbs_handles.hpp"

namespace weft::abi {
namespace {

using inspect::refuse;

ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attributes) {
  return pointer_or_null(
      locked("ibv_create_srq_ex", [&] { return create_srq(context, *attributes); }));
}

int get_srq_num(ibv_srq* srq, std::uint32_t* number) {
  return errno_or_zero(locked("ibv_get_srq_num", [&]() -> Status {
    WEFT_TRY(handle, handle_of<SrqHandle>(srq));
    if (handle->object().xrc_domain() == nullptr)
      return refuse(EOPNOTSUPP, "ibv_get_srq_num: only an XRC SRQ has a number");
    *number = handle->object().number().value;
    return {};
  }));
}

}  // namespace

ibv_srq_init_attr_ex extend(const ibv_srq_init_attr& attributes, ibv_pd* domain) {
  return {.srq_context = attributes.srq_context,
          .attr = attributes.attr,
          .comp_mask = IBV_SRQ_INIT_ATTR_PD,
          .pd = domain};
}

Result<ibv_srq*> create_srq(ibv_context* context, ibv_srq_init_attr_ex& attributes) {
  WEFT_TRY(owner, handle_of<ContextHandle>(context));
  const auto has = [&](std::uint32_t field) { return (attributes.comp_mask & field) != 0; };
  const std::uint32_t type =
      has(IBV_SRQ_INIT_ATTR_TYPE) ? verbs::raw_value(attributes.srq_type) : 0;
  if (type > IBV_SRQT_XRC || attributes.comp_mask >= IBV_SRQ_INIT_ATTR_TM) {
    return refuse(EOPNOTSUPP, "ibv_create_srq_ex: the device has no tag matching");
  }
  const bool xrc = type == IBV_SRQT_XRC;
  WEFT_TRY(domain, parent_of<DomainHandle>(has(IBV_SRQ_INIT_ATTR_PD) ? attributes.pd : nullptr,
                                           owner->context));
  WEFT_TRY(xrc_domain,
           parent_of<XrcDomainHandle>(
               xrc && has(IBV_SRQ_INIT_ATTR_XRCD) ? attributes.xrcd : nullptr, owner->context));
  WEFT_TRY(cq, parent_of<CqHandle>(xrc && has(IBV_SRQ_INIT_ATTR_CQ) ? attributes.cq : nullptr,
                                   owner->context));
  if (domain == nullptr || (xrc && (xrc_domain == nullptr || cq == nullptr))) {
    return refuse(EINVAL, "ibv_create_srq_ex: comp_mask must name {}",
                  xrc ? "pd, xrcd and cq" : "pd");
  }
  WEFT_TRY(queue, verbs::SharedReceiveQueue::create(*domain, attributes.attr, xrc_domain, cq));
  WEFT_TRY(handle, library.session->handles.adopt<SrqHandle>(context, std::move(queue)));
  const ibv_srq_attr sizes = handle->object().attributes();
  attributes.attr.max_wr = settle_size(handle->object().queue(), attributes.attr.max_wr);
  attributes.attr.max_sge = sizes.max_sge;
  handle->face()->srq_context = attributes.srq_context;
  handle->face()->pd = attributes.pd;
  return handle->face();
}

void install_srq_calls(verbs_context& context) {
  context.create_srq_ex = create_srq_ex;
  context.get_srq_num = get_srq_num;
}

WEFT_EXPORT ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  return pointer_or_null(locked("ibv_create_srq", [&]() -> Result<ibv_srq*> {
    WEFT_CHECK(handle_of<DomainHandle>(pd));
    ibv_srq_init_attr_ex extended = extend(*srq_init_attr, pd);
    WEFT_TRY(srq, create_srq(pd->context, extended));
    srq_init_attr->attr = extended.attr;
    return srq;
  }));
}

WEFT_EXPORT int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  return errno_or_zero(locked("ibv_modify_srq", [&]() -> Status {
    WEFT_TRY(handle, handle_of<SrqHandle>(srq));
    const verbs::Custody custody(handle->object());
    return handle->object().modify(*srq_attr, srq_attr_mask);
  }));
}

WEFT_EXPORT int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  return errno_or_zero(locked("ibv_query_srq", [&]() -> Status {
    WEFT_TRY(handle, handle_of<SrqHandle>(srq));
    const verbs::Custody custody(handle->object());
    *srq_attr = handle->object().attributes();
    return {};
  }));
}

WEFT_EXPORT int ibv_destroy_srq(ibv_srq* srq) {
  return destroy_call<SrqHandle>("ibv_destroy_srq", srq);
}

}  // namespace weft::abi
