#include "abi/xrc_targets.hpp"

namespace weft::abi {
namespace {

Result<std::shared_ptr<verbs::QueuePair>> find_target(verbs::XrcDomain& domain, wire::Qpn number,
                                                      Lock& held) {
  verbs::QueuePair* const own = domain.device().queue_pairs.find(number);
  if (own != nullptr && &own->context() == &domain.context() &&
      own->xrc_domain() == domain.identity().get()) {
    if (own->face == nullptr) own->use_xrc_domain(&domain);
    return own->shared_from_this();
  }
  if (domain.identity()->file) {
    const auto foreign = std::make_shared<xrc::ForeignTarget>(
        library.session->adapter->xrc_client(), domain, number);
    const Status opened = foreign->order(xrc::Order::Kind::open, held);
    if (opened) return {foreign};
    if (opened.error().value == EACCES)
      return inspect::refuse(EACCES, "ibv_open_qp: QP {:#x} is another user's", number.value);
    if (opened.error().is_shortage() || opened.error().value == ETIMEDOUT)
      return fail(opened.error());
  }
  return inspect::refuse(EINVAL, "ibv_open_qp: that XRC domain has no QP {:#x}", number.value);
}

}  // namespace

ibv_qp* open_target(ibv_context* context, ibv_qp_open_attr* attributes) {
  return pointer_or_null(locked("ibv_open_qp", [&](Lock& held) -> Result<ibv_qp*> {
    WEFT_TRY(owner, handle_of<ContextHandle>(context));
    constexpr std::uint32_t needed =
        IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
    if ((attributes->comp_mask & needed) != needed || attributes->xrcd == nullptr ||
        verbs::raw_value(attributes->qp_type) != IBV_QPT_XRC_RECV) {
      return inspect::refuse(EINVAL,
                             "ibv_open_qp needs a number, a domain and the type IBV_QPT_XRC_RECV");
    }
    WEFT_TRY(domain, parent_of<XrcDomainHandle>(attributes->xrcd, owner->context));
    WEFT_TRY(target, find_target(*domain, {attributes->qp_num}, held));
    void* const qp_context =
        (attributes->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? attributes->qp_context : nullptr;
    const verbs::Custody custody(*target);
    WEFT_TRY(handle, publish_qp(context, target, qp_context));
    return handle->face();
  }));
}

// The target's events go to one of the handles that are left.
Status close_target(QpHandle& closing, Lock& held) {
  ibv_qp* const face = closing.face();
  const auto target = std::static_pointer_cast<verbs::QueuePair>(closing.owned);
  ibv_qp* heir = nullptr;
  library.session->handles.for_each<QpHandle>([&](QpHandle& other) {
    if (&other != &closing && other.owned == target) heir = other.face();
  });
  if (heir == nullptr) WEFT_CHECK(destroy<QpHandle>(face, held));
  const verbs::Custody custody(*target);
  if (heir == nullptr) {
    target->withdraw_events();
    target->use_xrc_domain(nullptr);
  } else {
    library.session->handles.remove(face);
  }
  if (target->face == face) {
    target->face = heir;
    target->unacknowledged = 0;
  }
  return {};
}

std::shared_ptr<xrc::ForeignTarget> foreign_target(const QpHandle& handle) {
  if (handle.object().type() != IBV_QPT_XRC_RECV) return nullptr;
  return std::dynamic_pointer_cast<xrc::ForeignTarget>(handle.owned);
}

}  // namespace weft::abi
