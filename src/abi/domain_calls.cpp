// Protection, parent, thread and XRC domains, and address handles.
#include <cstring>

#include "abi/resolving.hpp"
#include "abi/verbs_handles.hpp"
#include "wire/grh.hpp"

namespace weft::abi {
namespace {

using inspect::refuse;

template <class H>
Result<typename H::FaceType*> publish(ibv_context* context,
                                      std::shared_ptr<typename H::ObjectType> object) {
  WEFT_TRY(handle, library.session->handles.adopt<H>(context, std::move(object)));
  return handle->face();
}

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attributes) {
  return pointer_or_null(locked("ibv_alloc_td", [&]() -> Result<ibv_td*> {
    WEFT_TRY(owner, handle_of<ContextHandle>(context));
    if (attributes->comp_mask != 0) return refuse(EINVAL, "ibv_alloc_td: comp_mask must be 0");
    return publish<ThreadDomainHandle>(context,
                                       std::make_shared<verbs::ThreadDomain>(owner->context));
  }));
}

// Allocators are accepted and never called: they are for buffers that an adapter reads.
ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attributes) {
  return pointer_or_null(locked("ibv_alloc_parent_domain", [&]() -> Result<ibv_pd*> {
    WEFT_TRY(owner, handle_of<ContextHandle>(context));
    WEFT_TRY(protection, parent_of<DomainHandle>(attributes->pd, owner->context));
    WEFT_TRY(threads, parent_of<ThreadDomainHandle>(attributes->td, owner->context));
    constexpr std::uint32_t known =
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    if (protection == nullptr || (attributes->comp_mask & ~known) != 0) {
      return refuse(EINVAL, "ibv_alloc_parent_domain: pd is null, or comp_mask has unknown bits");
    }
    return publish<DomainHandle>(context, std::make_shared<verbs::Domain>(*protection, threads));
  }));
}

ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attributes) {
  return pointer_or_null(locked("ibv_open_xrcd", [&]() -> Result<ibv_xrcd*> {
    if (attributes->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)) {
      return refuse(EINVAL, "ibv_open_xrcd: comp_mask must name the descriptor and the flags");
    }
    return open_xrc_domain(context, attributes->fd, attributes->oflags);
  }));
}

Result<ibv_ah*> create_address_handle(ibv_pd* pd, const ibv_ah_attr& attributes, Lock& held) {
  WEFT_TRY(asked, handle_of<DomainHandle>(pd));
  // With mlx5 an address handle keeps the program's hop limit.
  WEFT_CHECK(resolve_address_vector(asked->object().port(), attributes, "ibv_create_ah", held));
  WEFT_TRY(domain, handle_of<DomainHandle>(pd));
  WEFT_TRY(route, domain->object().port().route_for(attributes, "ibv_create_ah"));
  WEFT_TRY(ah, publish<AhHandle>(pd->context,
                                 std::make_shared<verbs::AddressHandle>(domain->object(), route)));
  ah->pd = pd;
  return ah;
}

Result<ibv_ah_attr> reply_address(ibv_context* context, std::uint8_t port, const ibv_wc& wc,
                                  const ibv_grh* header) {
  WEFT_TRY(owner, handle_of<ContextHandle>(context));
  const std::uint8_t service_level = owner->context.device().infiniband ? wc.sl : 0;
  ibv_ah_attr address{
      .dlid = wc.slid, .sl = service_level, .src_path_bits = wc.dlid_path_bits, .port_num = port};
  if ((wc.wc_flags & IBV_WC_GRH) == 0) return address;

  wire::Grh grh{};
  if (header != nullptr) std::memcpy(grh.data(), header, grh.size());
  const std::optional<wire::Route> route = wire::parse_grh(grh);
  if (!route)
    return refuse(EPROTONOSUPPORT,
                  "ibv_init_ah_from_wc: grh must be the first 40 bytes of the receive buffer");
  const std::optional<std::uint32_t> index = owner->context.port().index_of(route->destination);
  if (!index && !route->destination.is_multicast()) {
    return refuse(ENOENT, "ibv_init_ah_from_wc: {} is not in the GID table",
                  route->destination.to_string());
  }
  address.is_global = 1;
  address.grh = {verbs::to_gid(route->source), route->flow_label,
                 static_cast<std::uint8_t>(index.value_or(0)), 0xFF, route->traffic_class};
  return address;
}

}  // namespace

Result<ibv_pd*> allocate_domain(ibv_context* context) {
  WEFT_TRY(owner, handle_of<ContextHandle>(context));
  return publish<DomainHandle>(context, std::make_shared<verbs::Domain>(owner->context));
}

Result<ibv_xrcd*> open_xrc_domain(ibv_context* context, int file, int flags) {
  WEFT_TRY(owner, handle_of<ContextHandle>(context));
  adapter::Adapter& adapter = *library.session->adapter;
  // Middleware asks in order to find out.
  if (!adapter.device().dialect.has(IBV_QPT_XRC_RECV)) return fail(EOPNOTSUPP);
  WEFT_TRY(identity, adapter.xrc_domains().join(owner->context.port(), file, flags));
  if (identity->file) WEFT_CHECK(adapter.xrc_server().listen(adapter.device().slot));
  return publish<XrcDomainHandle>(context,
                                  std::make_shared<verbs::XrcDomain>(owner->context, identity));
}

void install_domain_calls(verbs_context& context) {
  context.alloc_td = alloc_td;
  context.dealloc_td = [](ibv_td* td) {
    return destroy_call<ThreadDomainHandle>("ibv_dealloc_td", td);
  };
  context.alloc_parent_domain = alloc_parent_domain;
  context.open_xrcd = open_xrcd;
  context.close_xrcd = [](ibv_xrcd* xrcd) {
    return destroy_call<XrcDomainHandle>("ibv_close_xrcd", xrcd);
  };
}

WEFT_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return pointer_or_null(locked("ibv_alloc_pd", [&] { return allocate_domain(context); }));
}

WEFT_EXPORT int ibv_dealloc_pd(ibv_pd* pd) {
  return destroy_call<DomainHandle>("ibv_dealloc_pd", pd);
}

WEFT_EXPORT ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return pointer_or_null(
      locked("ibv_create_ah", [&](Lock& held) { return create_address_handle(pd, *attr, held); }));
}

WEFT_EXPORT int ibv_destroy_ah(ibv_ah* ah) { return destroy_call<AhHandle>("ibv_destroy_ah", ah); }

WEFT_EXPORT int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port_num, ibv_wc* wc,
                                    ibv_grh* grh, ibv_ah_attr* ah_attr) {
  return minus_one_or_zero(locked("ibv_init_ah_from_wc", [&]() -> Status {
    WEFT_TRY(address, reply_address(context, port_num, *wc, grh));
    *ah_attr = address;
    return {};
  }));
}

WEFT_EXPORT ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh,
                                          std::uint8_t port_num) {
  return pointer_or_null(locked("ibv_create_ah_from_wc", [&](Lock& held) -> Result<ibv_ah*> {
    WEFT_CHECK(handle_of<DomainHandle>(pd));
    WEFT_TRY(address, reply_address(pd->context, port_num, *wc, grh));
    return create_address_handle(pd, address, held);
  }));
}

}  // namespace weft::abi
