// Opening and closing a device, and its asynchronous events.
#include "abi/device_list.hpp"
#include "abi/settling.hpp"
#include "abi/verbs_handles.hpp"
#include "abi/watcher.hpp"

namespace weft::abi {
namespace {

constinit std::atomic<ContextListing*> listed_contexts{nullptr};

/// Null stands for the first.
Result<const verbs::Port*> port_behind(const Session& session, const ibv_device* device) {
  for (const verbs::Port& port : session.adapter->device().ports) {
    if (device == nullptr || port.name == device->name) return &port;
  }
  return inspect::refuse(ENODEV, "{} has gone since it was listed", device->name);
}

Result<ContextHandle*> add_context(Session& session, const ibv_device* device,
                                   ibv_context* inherited) {
  WEFT_TRY(port, port_behind(session, device));
  WEFT_TRY(async_tokens, EventTokens::create());
  WEFT_TRY(command, EventTokens::create());
  ContextHandle& handle = session.handles.add(std::make_unique<ContextHandle>(
      session.adapter->device(), *port, std::move(async_tokens), std::move(command), inherited));
  verbs_context& extended = inherited != nullptr ? *verbs_get_ctx(inherited) : handle.storage;
  extended.sz = sizeof extended;
  extended.context = {.device = face_of(*port),
                      .cmd_fd = handle.command.descriptor(),
                      .async_fd = handle.context.events().descriptor(),
                      .num_comp_vectors = verbs::limits::completion_vectors,
                      .abi_compat = __VERBS_ABI_IS_EXTENDED};
  for (const auto install :
       {install_queries, install_domain_calls, install_memory_calls, install_cq_calls,
        install_srq_calls, install_qp_calls, install_posting, install_polling}) {
    install(extended);
  }
  return &handle;
}

template <class H>
verbs::Object* object_behind(const typename H::FaceType* face) {
  const H* const handle =
      library.session == nullptr ? nullptr : library.session->handles.find<H>(face);
  return handle == nullptr ? nullptr : &handle->object();
}

}  // namespace

ContextListing::ContextListing(ibv_context* face) : face_(face), next_(listed_contexts.load()) {
  listed_contexts = this;
}

ContextListing::~ContextListing() {
  std::atomic<ContextListing*>* link = &listed_contexts;
  while (*link != this) link = &link->load()->next_;
  *link = next_.load();
}

ibv_context* ContextListing::find(const ibv_context* face) {
  const ContextListing* each = listed_contexts;
  while (each != nullptr && each->face_ != face) each = each->next_;
  return each != nullptr ? each->face_ : nullptr;
}

Result<ibv_context*> open_context(const ibv_device* device, Lock& held) {
  WEFT_TRY(session, open_session());
  const Result<ContextHandle*> context = add_context(*session, device, nullptr);
  if (context) return (*context)->face();
  close_session_if_unused(held);
  return fail(context.error());
}

template <>
Result<ContextHandle*> handle_of<ContextHandle>(const ibv_context* face) {
  if (library.session != nullptr) {
    if (ContextHandle* const handle = library.session->handles.find<ContextHandle>(face)) {
      if (debug::watching()) WEFT_CHECK(debug::admit_on(*handle));
      return handle;
    }
  }
  if (ibv_context* const inherited = ContextListing::find(face)) {
    WEFT_TRY(session, open_session());
    return add_context(*session, inherited->device, inherited);
  }
  return refuse_handle(face, ContextHandle::name);
}

WEFT_EXPORT ibv_context* ibv_open_device(ibv_device* device) {
  return pointer_or_null(locked("ibv_open_device", [&](Lock& held) -> Result<ibv_context*> {
    if (!index_of(device))
      return inspect::refuse(ENODEV,
                             "ibv_open_device: this is not a device from ibv_get_device_list");
    if (debug::watching()) WEFT_CHECK(debug::admit_on(device->name));
    return open_context(device, held);
  }));
}

WEFT_EXPORT int ibv_close_device(ibv_context* context) {
  return minus_one_or_zero(locked("ibv_close_device", [&](Lock& held) -> Status {
    WEFT_TRY(closing, handle_of<ContextHandle>(context));
    settle_context(closing->context, held);
    WEFT_TRY(handle, handle_of<ContextHandle>(context));
    Session& session = *library.session;
    debug::on_closing(handle->context);
    session.adapter->xrc_server().on_closing(handle->context);
    session.handles.remove_all_in(handle->context);
    release_heap();
    if (CmDefaults& defaults = session.cm[handle->context.port().index];
        context == defaults.context) {
      // rdma_cm still needs it, so it is only emptied.
      defaults = {context};
      return {};
    }
    session.handles.remove(context);
    close_session_if_unused(held);
    return {};
  }));
}

WEFT_EXPORT int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const auto locate = [&]() -> Result<int> {
    WEFT_TRY(handle, handle_of<ContextHandle>(context));
    return handle->context.events().descriptor();
  };
  const auto take = [&]() -> Result<bool> {
    WEFT_TRY(handle, handle_of<ContextHandle>(context));
    const std::optional<verbs::AsyncEvent> next = handle->context.events().pop();
    if (!next) return false;
    *event = {.event_type = next->type};
    debug::on_event_taken();
    if (debug::CallScope::notes() != nullptr) debug::note_result(ibv_event_type_str(next->type));
    if (next->subject == nullptr) {
      event->element.port_num = verbs::port_number;
    } else {
      // The union's pointers are alike, so any of them serves.
      event->element.qp = static_cast<ibv_qp*>(next->subject->face);
      ++next->subject->unacknowledged;
      race_detector::take_up(next->subject->face);
    }
    return true;
  };
  return minus_one_or_zero(await_event("ibv_get_async_event", locate, take));
}

WEFT_EXPORT void ibv_ack_async_event(ibv_async_event* event) {
  (void)locked([&]() -> Status {
    for (verbs::Object* const subject :
         {object_behind<QpHandle>(event->element.qp), object_behind<CqHandle>(event->element.cq),
          object_behind<SrqHandle>(event->element.srq)}) {
      if (subject == nullptr || subject->unacknowledged == 0) continue;
      --subject->unacknowledged;
      race_detector::pass_on(subject->face);
    }
    library.acknowledged.notify_all();
    return {};
  });
}

// A region keeps its process's pages across a fork, so that needs no preparation.
WEFT_EXPORT int ibv_fork_init() { return 0; }
WEFT_EXPORT ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }
WEFT_EXPORT int ibv_dontfork_range(void* /*base*/, size_t /*size*/) { return 0; }
WEFT_EXPORT int ibv_dofork_range(void* /*base*/, size_t /*size*/) { return 0; }

}  // namespace weft::abi
