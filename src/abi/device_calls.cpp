// Listing, opening and closing the device, and its asynchronous events.
#include <endian.h>

#include "abi/settling.hpp"
#include "abi/verbs_handles.hpp"
#include "abi/watcher.hpp"

namespace weft::abi {
namespace {

struct DeviceStorage {
  ibv_device device;
  // Vendor libraries read the pointer that follows, to see whether the device is theirs.
  std::array<void*, 32> zeros;
};

constinit DeviceStorage weft0{.device = {.node_type = IBV_NODE_CA,
                                         .transport_type = IBV_TRANSPORT_IB,
                                         .name = "weft0",
                                         .dev_name = "uverbs0",
                                         .dev_path = "/sys/class/infiniband_verbs/uverbs0",
                                         .ibdev_path = "/sys/class/infiniband/weft0"}};

constinit std::atomic<ContextListing*> listed_contexts{nullptr};

/// Writes only on a change, because other threads read the device without the lock.
void take_on_kind(const Settings& settings) {
  const verbs::Dialect dialect = adapter::dialect_for(settings);
  if (weft0.device.node_type == dialect.node_type) return;
  weft0.device.node_type = dialect.node_type;
  weft0.device.transport_type = dialect.transport_type;
}

Result<ContextHandle*> add_context(Session& session, ibv_context* inherited) {
  take_on_kind(session.adapter->settings());
  WEFT_TRY(async_tokens, EventTokens::create());
  WEFT_TRY(command, EventTokens::create());
  ContextHandle& handle = session.handles.add(std::make_unique<ContextHandle>(
      session.adapter->device(), std::move(async_tokens), std::move(command), inherited));
  verbs_context& extended = inherited != nullptr ? *verbs_get_ctx(inherited) : handle.storage;
  extended.sz = sizeof extended;
  extended.context = {.device = the_device(),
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

ibv_device* the_device() { return &weft0.device; }

Result<ibv_context*> open_context(Lock& held) {
  WEFT_TRY(session, open_session());
  const Result<ContextHandle*> context = add_context(*session, nullptr);
  if (context) return (*context)->face();
  close_session_if_unused(held);
  return fail(context.error());
}

template <>
Result<ContextHandle*> handle_of<ContextHandle>(const ibv_context* face) {
  if (library.session != nullptr) {
    if (ContextHandle* const handle = library.session->handles.find<ContextHandle>(face))
      return handle;
  }
  if (ibv_context* const inherited = ContextListing::find(face)) {
    WEFT_TRY(session, open_session());
    return add_context(*session, inherited);
  }
  return refuse_handle(face, ContextHandle::name);
}

WEFT_EXPORT ibv_device** ibv_get_device_list(int* num_devices) {
  if (num_devices != nullptr) *num_devices = 0;
  return pointer_or_null(locked("ibv_get_device_list", [&]() -> Result<ibv_device**> {
    WEFT_TRY(settings, load_settings());
    take_on_kind(settings);
    auto** const list =
        new ibv_device* [2] { debug::device_removed() ? nullptr : the_device(), nullptr };
    if (num_devices != nullptr) *num_devices = list[0] == nullptr ? 0 : 1;
    return list;
  }));
}

WEFT_EXPORT void ibv_free_device_list(ibv_device** list) { delete[] list; }

WEFT_EXPORT const char* ibv_get_device_name(ibv_device* device) { return device->name; }

/// The kernel knows nothing of this device, so it has no index.
WEFT_EXPORT int ibv_get_device_index(ibv_device* /*device*/) { return -1; }

WEFT_EXPORT __be64 ibv_get_device_guid(ibv_device* /*device*/) {
  const Result<std::uint64_t> guid = locked(adapter::host_guid);
  return guid ? htobe64(*guid) : 0;
}

WEFT_EXPORT ibv_context* ibv_open_device(ibv_device* device) {
  return pointer_or_null(locked("ibv_open_device", [&](Lock& held) -> Result<ibv_context*> {
    if (device != the_device())
      return inspect::refuse(ENODEV,
                             "ibv_open_device: this is not a device from ibv_get_device_list");
    return open_context(held);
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
    if (context == session.cm_context) {
      // rdma_cm still needs it, so it is only emptied.
      session.cm_domain = nullptr;
      session.cm_xrc_domain = nullptr;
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
