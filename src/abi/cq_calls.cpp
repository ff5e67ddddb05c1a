// Completion queues and channels, apart from polling.
#include "abi/lingering.hpp"
#include "abi/verbs_handles.hpp"

namespace weft::abi {
namespace {

using inspect::refuse;

constexpr std::uint64_t timestamp_fields =
    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  return reinterpret_cast<ibv_cq_ex*>(
      pointer_or_null(locked("ibv_create_cq_ex", [&] { return create_cq(context, *attributes); })));
}

Status check_extensions(const ibv_cq_init_attr_ex& attributes) {
  if ((attributes.comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) != 0) {
    return refuse(EINVAL, "ibv_create_cq_ex: comp_mask {:#x} has unknown bits",
                  attributes.comp_mask);
  }
  // Middleware asks for optional things and falls back, so these are not explained.
  const std::uint32_t flags =
      (attributes.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attributes.flags : 0;
  if ((flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0 ||
      (attributes.wc_flags & ~(IBV_WC_STANDARD_FLAGS | timestamp_fields)) != 0) {
    return fail(EOPNOTSUPP);
  }
  return {};
}

/// Runs a step of an event loop, which must not wait for the control path.
template <class Body>
auto among_events(Body body) noexcept -> decltype(body()) try {
  if (library.unwatched.load(std::memory_order_relaxed) != nullptr) {
    const Lock held(library.locks.events);
    if (!debug::watching()) return body();
  }
  return locked(body);
} catch (const std::exception&) {
  return fail(ENOMEM);
}

Result<int> descriptor_of(ibv_comp_channel* channel) {
  WEFT_TRY(handle, handle_of<ChannelHandle>(channel));
  debug::on_awaiting_event(handle->object());
  return handle->object().events().descriptor();
}

/// Null if the token's event has been withdrawn.
Result<ibv_cq*> take_event(ibv_comp_channel* channel, void** cq_context) {
  WEFT_TRY(handle, handle_of<ChannelHandle>(channel));
  const std::optional<verbs::CompletionQueue*> queue = handle->object().events().pop();
  if (!queue) return nullptr;
  ++(*queue)->unacknowledged;
  auto* const cq = static_cast<ibv_cq*>((*queue)->face);
  *cq_context = cq->cq_context;
  race_detector::take_up(cq);
  if (debug::CallScope::notes() != nullptr) debug::note_result(text("cq {}", cq->handle));
  return cq;
}

Status get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  const debug::CallScope scope("ibv_get_cq_event");
  WEFT_CHECK(scope.admit());
  for (;;) {
    linger_for_event(channel);
    WEFT_TRY(descriptor, among_events([=] { return descriptor_of(channel); }));
    WEFT_CHECK(scope.concluded(EventTokens::await(descriptor)));
    WEFT_TRY(taken, among_events([=] { return take_event(channel, cq_context); }));
    if (taken == nullptr) continue;
    *cq = taken;
    return {};
  }
}

}  // namespace

Result<ibv_comp_channel*> create_channel(ibv_context* context) {
  WEFT_TRY(owner, handle_of<ContextHandle>(context));
  WEFT_TRY(tokens, EventTokens::create());
  WEFT_TRY(handle, library.session->handles.adopt<ChannelHandle>(
                       context, std::make_shared<verbs::CompletionChannel>(owner->context,
                                                                           std::move(tokens))));
  handle->face()->fd = handle->object().events().descriptor();
  return handle->face();
}

Result<ibv_cq*> create_cq(ibv_context* context, const ibv_cq_init_attr_ex& attributes) {
  WEFT_TRY(owner, handle_of<ContextHandle>(context));
  WEFT_CHECK(check_extensions(attributes));
  WEFT_TRY(channel, parent_of<ChannelHandle>(attributes.channel, owner->context));
  const bool has_parent = (attributes.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) != 0;
  WEFT_TRY(parent, parent_of<DomainHandle>(has_parent ? attributes.parent_domain : nullptr,
                                           owner->context));
  WEFT_TRY(queue,
           verbs::CompletionQueue::create(
               owner->context, {.entries = static_cast<int>(attributes.cqe),
                                .vector = static_cast<int>(attributes.comp_vector),
                                .channel = channel,
                                .parent = parent,
                                .timestamps = (attributes.wc_flags & timestamp_fields) != 0}));
  WEFT_TRY(handle, library.session->handles.adopt<CqHandle>(context, std::move(queue)));
  ibv_cq_ex& cq = handle->storage.extended;
  cq.channel = attributes.channel;
  cq.cq_context = attributes.cq_context;
  cq.cqe = settle_size(handle->object(), attributes.cqe);
  install_extended_polling(cq);
  return handle->face();
}

void install_cq_calls(verbs_context& context) { context.create_cq_ex = create_cq_ex; }

WEFT_EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return pointer_or_null(
      locked("ibv_create_comp_channel", [&] { return create_channel(context); }));
}

WEFT_EXPORT int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return destroy_call<ChannelHandle>("ibv_destroy_comp_channel", channel);
}

WEFT_EXPORT ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context,
                                  ibv_comp_channel* channel, int comp_vector) {
  return pointer_or_null(locked("ibv_create_cq", [&] {
    return create_cq(context, {.cqe = static_cast<std::uint32_t>(cqe),
                               .cq_context = cq_context,
                               .channel = channel,
                               .comp_vector = static_cast<std::uint32_t>(comp_vector)});
  }));
}

WEFT_EXPORT int ibv_resize_cq(ibv_cq* cq, int cqe) {
  return errno_or_zero(locked("ibv_resize_cq", [&]() -> Status {
    WEFT_TRY(handle, handle_of<CqHandle>(cq));
    const verbs::Custody custody(handle->object());
    WEFT_CHECK(handle->object().resize(cqe));
    cq->cqe = settle_size(handle->object(), cqe);
    return {};
  }));
}

WEFT_EXPORT int ibv_destroy_cq(ibv_cq* cq) { return destroy_call<CqHandle>("ibv_destroy_cq", cq); }

WEFT_EXPORT int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  return minus_one_or_zero(get_cq_event(channel, cq, cq_context));
}

WEFT_EXPORT void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  const debug::CallScope scope("ibv_ack_cq_events");
  if (!scope.admit()) return;
  (void)among_events([=]() -> Status {
    WEFT_TRY(handle, handle_of<CqHandle>(cq));
    std::atomic<std::uint32_t>& unacknowledged = handle->object().unacknowledged;
    unacknowledged -= std::min(unacknowledged.load(), nevents);
    library.acknowledged.notify_all();
    return {};
  });
}

}  // namespace weft::abi
