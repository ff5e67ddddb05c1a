// The kinds of verbs handle, and the calls on them that rdma_cm makes too. All need the control
// lock.
#pragma once

#include "abi/library.hpp"
#include "abi/request_builder.hpp"
#include "verbs/names.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::abi {

/// Lists a context for forked children. One store changes the list, so a fork finds it sound.
class ContextListing : Pinned {
 public:
  explicit ContextListing(ibv_context* face);
  ~ContextListing();
  /// Null unless this process or an ancestor has it open.
  static ibv_context* find(const ibv_context* face);

 private:
  ibv_context* face_;
  std::atomic<ContextListing*> next_;
};

struct ContextHandle : HandleBase {
  using FaceType = ibv_context;
  static constexpr char name[] = "context";

  ContextHandle(verbs::Device& device, const verbs::Port& port, EventTokens async_tokens,
                EventTokens command, ibv_context* inherited)
      : known_as(inherited != nullptr ? inherited : &storage.context),
        context(device, port, std::move(async_tokens)),
        command(std::move(command)) {}
  ibv_context* face() const { return known_as; }
  std::string_view device_name() const override { return context.port().name; }

  /// In a forked child, this may lie in the handle that the parent had.
  ibv_context* known_as;
  verbs_context storage{};
  // Vendor libraries read past the context to see whether it is theirs.
  std::array<std::byte, 1024> zeros{};
  verbs::Context context;
  /// Carries nothing. Programs expect cmd_fd to be open.
  EventTokens command;
  ContextListing listing{known_as};
};

/// A context that was opened before a fork is opened again, empty, when the child first uses it.
template <>
Result<ContextHandle*> handle_of<ContextHandle>(const ibv_context* face);

struct DomainHandle : Handle<ibv_pd, verbs::Domain> {
  static constexpr char name[] = "protection domain";
};
struct ThreadDomainHandle : Handle<ibv_td, verbs::ThreadDomain> {
  static constexpr char name[] = "thread domain";
};
struct XrcDomainHandle : Handle<ibv_xrcd, verbs::XrcDomain> {
  static constexpr char name[] = "XRC domain";
};
struct RegionHandle : Handle<ibv_mr, verbs::Region> {
  static constexpr char name[] = "memory region";
};
struct WindowHandle : Handle<ibv_mw, verbs::Window> {
  static constexpr char name[] = "memory window";
};
struct DeviceMemoryHandle : Handle<ibv_dm, verbs::DeviceMemory> {
  static constexpr char name[] = "device memory allocation";
};

template <class Face, class Object>
struct QuickStorage {
  Face face;
  Shortcut<Object> shortcut;
};
template <class Face, class Object>
using QuickHandle = Handle<Face, Object, QuickStorage<Face, Object>>;

struct AhHandle : QuickHandle<ibv_ah, verbs::AddressHandle> {
  static constexpr char name[] = "address handle";
};
struct ChannelHandle : Handle<ibv_comp_channel, verbs::CompletionChannel> {
  static constexpr char name[] = "completion channel";
};
struct SrqHandle : QuickHandle<ibv_srq, verbs::SharedReceiveQueue> {
  static constexpr char name[] = "shared receive queue";
};

struct CqStorage {
  ibv_cq_ex extended;
  Shortcut<verbs::CompletionQueue> shortcut;
  // For ibv_start_poll and its family:
  verbs::Completion current;
  Mutex polling{Mutex::Holder::program};
};
struct CqHandle : Handle<ibv_cq, verbs::CompletionQueue, CqStorage> {
  static constexpr char name[] = "completion queue";
};

struct QpStorage {
  ibv_qp_ex extended;
  // Newer headers have more operations here, and no size to guard them.
  std::array<void*, 16> reserved;
  Shortcut<verbs::QueuePair> shortcut;
  RequestBuilder* builder;
  /// The max_send_wr that the program is told.
  std::uint32_t send_depth;
};
struct QpHandle : Handle<ibv_qp, verbs::QueuePair, QpStorage> {
  static constexpr char name[] = "queue pair";
  std::unique_ptr<RequestBuilder> builder;
};

/// The object behind `face`, which must belong to `context`. Null gives null.
template <class H>
Result<typename H::ObjectType*> parent_of(const typename H::FaceType* face,
                                          const verbs::Context& context) {
  if (face == nullptr) return nullptr;
  WEFT_TRY(handle, handle_of<H>(face));
  if (const verbs::Port& port = handle->object().port(); &port != &context.port()) {
    return inspect::refuse(EINVAL, "a {} of the device {} cannot be used on {}", H::name, port.name,
                           context.port().name);
  }
  if (&handle->object().context() != &context) {
    return inspect::refuse(EINVAL, "a {} of one context cannot be used in another", H::name);
  }
  return &handle->object();
}

/// Refuses while the object is in use, and waits for its events to be acknowledged.
template <class H>
Status destroy(const typename H::FaceType* face, Lock& held) {
  Status status;
  await_acknowledgements(held, H::name, face, [&] {
    // Looked up each time, because the lock is released in between.
    const Result<H*> handle = handle_of<H>(face);
    if (!handle) {
      status = fail(handle.error());
      return true;
    }
    verbs::Object& object = (*handle)->object();
    const verbs::Custody custody(object);
    if (object.users() != 0) {
      status = debug::on_still_in_use(face)
                   ? fail(EBUSY)
                   : inspect::refuse(
                         EBUSY,
                         "a {} cannot be destroyed while it is in use; {} references to it remain",
                         H::name, object.users());
      return true;
    }
    object.withdraw_events();
    if (object.unacknowledged != 0) return false;
    library.session->handles.remove(face);
    return true;
  });
  return status;
}

template <class H>
int destroy_call(Call call, typename H::FaceType* face) {
  return errno_or_zero(locked(call, [&](Lock& held) { return destroy<H>(face, held); }));
}

/// Under --check a queue is said to have just the size that was asked for, so that relying on the
/// usual rounding shows. Under --worst-case it has.
template <class Queue>
std::uint32_t settle_size(Queue& queue, std::uint32_t asked) {
  if (debug::is_worst_case() && asked != 0) queue.restrict_to(asked);
  return debug::checking() ? std::min(asked, queue.capacity()) : queue.capacity();
}

/// Null stands for the first device.
Result<ibv_context*> open_context(const ibv_device* device, Lock& held);
Result<ibv_pd*> allocate_domain(ibv_context* context);
Result<ibv_xrcd*> open_xrc_domain(ibv_context* context, int file, int flags);
Result<ibv_comp_channel*> create_channel(ibv_context* context);
Result<ibv_cq*> create_cq(ibv_context* context, const ibv_cq_init_attr_ex& attributes);
Result<ibv_srq*> create_srq(ibv_context* context, ibv_srq_init_attr_ex& attributes);
Result<ibv_qp*> create_qp(ibv_context* context, ibv_qp_init_attr_ex& attributes);
Result<QpHandle*> publish_qp(ibv_context* context, std::shared_ptr<verbs::QueuePair> object,
                             void* qp_context);
Status modify_qp(ibv_qp* qp, const ibv_qp_attr& attributes, int mask);
Status destroy_qp(ibv_qp* qp, Lock& held);

ibv_qp_init_attr_ex extend(const ibv_qp_init_attr& attributes, ibv_pd* domain);
ibv_srq_init_attr_ex extend(const ibv_srq_init_attr& attributes, ibv_pd* domain);

// Each file fills in the context's operations that it implements.
void install_queries(verbs_context& context);
void install_domain_calls(verbs_context& context);
void install_memory_calls(verbs_context& context);
void install_cq_calls(verbs_context& context);
void install_srq_calls(verbs_context& context);
void install_qp_calls(verbs_context& context);
void install_posting(verbs_context& context);
void install_polling(verbs_context& context);
void install_extended_polling(ibv_cq_ex& cq);

/// Posts all of a list or none of it.
int post_together(Call call, ibv_qp* qp, ibv_send_wr* requests) noexcept;

ibv_device_attr describe_device(const verbs::Port& port, const Settings& settings);
ibv_port_attr describe_port(const verbs::Port& port, const inspect::Counters& counters);

}  // namespace weft::abi
