// Finding devices, and their asynchronous events.
#include <sys/socket.h>

#include <algorithm>
#include <mutex>

#include "cm_id.hpp"
#include "domain.hpp"

namespace weft::inline v1 {
namespace detail {
namespace {

Result<Capabilities> query(ibv_context* context) {
  ibv_device_attr device{};
  WEFT_CHECK(check("ibv_query_device", ibv_query_device(context, &device)));
  constexpr unsigned second_type = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  const auto count = [](int value) { return static_cast<std::uint32_t>(value); };
  const bool iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
  return Capabilities{.iwarp = iwarp,
                      .windows = (device.device_cap_flags & second_type) != 0 && device.max_mw > 0,
                      .atomics = device.atomic_cap != IBV_ATOMIC_NONE,
                      .max_queue_depth = count(device.max_qp_wr),
                      .max_parts = count(device.max_sge),
                      .max_read_parts = iwarp ? 1 : count(std::max(device.max_sge_rd, 1)),
                      .max_outgoing_reads = count(device.max_qp_init_rd_atom),
                      .max_incoming_reads = count(device.max_qp_rd_atom)};
}

template <class Matches>
Result<Device> find_device(Matches matches) {
  auto state = std::make_shared<DeviceState>();
  int count = 0;
  state->list.reset(rdma_get_devices(&count));
  if (!state->list || count == 0) return fail("rdma_get_devices", ENODEV, no_device);
  const std::span contexts(state->list.get(), count);
  const auto found = std::ranges::find_if(contexts, matches);
  if (found == contexts.end()) return fail("Device::open", ENODEV, "no device has that name");
  state->context = *found;
  WEFT_TRY(capabilities, query(state->context));
  state->capabilities = capabilities;
  return Device(std::move(state));
}

/// Connecting a datagram socket only consults the routing table.
Result<Address> source_toward(const Address& address) {
  UniqueFd probe;
  WEFT_CHECK(
      adopt(probe, "socket", socket(address.native()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  WEFT_CHECK(check("connect", ::connect(probe.number(), address.native(), address.native_size()),
                   "no route to the address"));
  sockaddr_storage source{};
  socklen_t size = sizeof source;
  auto* const any = reinterpret_cast<sockaddr*>(&source);
  WEFT_CHECK(check("getsockname", getsockname(probe.number(), any, &size)));
  return Address::from_native(*any);
}

bool concerns_queue_pair(ibv_event_type type) {
  constexpr std::array types{IBV_EVENT_QP_FATAL,      IBV_EVENT_QP_REQ_ERR,
                             IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_COMM_EST,
                             IBV_EVENT_SQ_DRAINED,    IBV_EVENT_PATH_MIG,
                             IBV_EVENT_PATH_MIG_ERR,  IBV_EVENT_QP_LAST_WQE_REACHED};
  return std::ranges::find(types, type) != types.end();
}

/// Events that have been read from the contexts, which the whole process shares.
class KeptEvents {
 public:
  /// Removes the oldest event of `context` that matches.
  template <class Matches>
  std::optional<DeviceEvent> take(ibv_context* context, Matches matches) {
    const std::lock_guard lock(mutex_);
    read(context);
    const auto found = std::ranges::find_if(
        events_, [&](const Kept& kept) { return kept.context == context && matches(kept.event); });
    if (found == events_.end()) return std::nullopt;
    const DeviceEvent event = found->event;
    events_.erase(found);
    return event;
  }

 private:
  static constexpr std::size_t limit = 1024;
  struct Kept {
    ibv_context* context;
    DeviceEvent event;
  };

  void read(ibv_context* context) {
    ibv_async_event raw{};
    while (wait_readable(context->async_fd, Clock::time_point()) &&
           ibv_get_async_event(context, &raw) == 0) {
      const std::uint32_t number = concerns_queue_pair(raw.event_type) ? raw.element.qp->qp_num : 0;
      ibv_ack_async_event(&raw);
      if (events_.size() == limit) events_.erase(events_.begin());
      events_.push_back({context, {raw.event_type, ibv_event_type_str(raw.event_type), number}});
    }
  }

  std::mutex mutex_;
  std::vector<Kept> events_;
};

/// Never destroyed, because a queue pair with static storage may need it at exit.
KeptEvents& kept_events() {
  static auto* const events = new KeptEvents;
  return *events;
}

}  // namespace

Result<Device> device_of(ibv_context* context) {
  return find_device([&](const ibv_context* each) { return each == context; });
}

void await_last_receive(ibv_qp& queue_pair) {
  using namespace std::chrono_literals;
  // The event belongs to InfiniBand; iWARP devices need not send it.
  if (queue_pair.context->device->transport_type == IBV_TRANSPORT_IWARP) return;
  const auto is_last = [&](const DeviceEvent& event) {
    return event.type == IBV_EVENT_QP_LAST_WQE_REACHED && event.queue_pair == queue_pair.qp_num;
  };
  const Deadline patience = 20ms;
  while (!kept_events().take(queue_pair.context, is_last) && !patience.has_passed()) {
    wait_readable(queue_pair.context->async_fd, 1ms);
  }
}

}  // namespace detail

Result<Device> Device::open(std::string_view name) {
  return detail::find_device(
      [&](ibv_context* each) { return name.empty() || name == ibv_get_device_name(each->device); });
}

Result<Device> Device::for_address(const Address& address) {
  if (address.is_wildcard()) return open();
  WEFT_TRY(source, detail::source_toward(address));
  WEFT_TRY(id, detail::CmId::create());
  WEFT_CHECK(id.bind(source.with_port(0)));
  // Linux ties a loopback address to no device until it connects, and then takes the first.
  return id->verbs == nullptr ? open() : detail::device_of(id->verbs);
}

std::string Device::name() const { return ibv_get_device_name(native()->device); }
const Capabilities& Device::capabilities() const { return state().capabilities; }
ibv_context* Device::native() const { return state().context; }

std::optional<DeviceEvent> Device::next_event() const {
  return detail::kept_events().take(native(), [](const DeviceEvent&) { return true; });
}

Result<Domain> Domain::create(const Device& device) {
  auto state =
      std::make_shared<detail::DomainState>(detail::DomainState{detail::Internals::share(device)});
  state->native.reset(ibv_alloc_pd(device.native()));
  if (!state->native) return detail::fail_with_errno("ibv_alloc_pd");
  return Domain(std::move(state));
}

Result<Domain> Domain::for_address(const Address& address) {
  WEFT_TRY(device, Device::for_address(address));
  return create(device);
}

const Device& Domain::device() const { return state().device; }
ibv_pd* Domain::native() const { return state().native.get(); }

}  // namespace weft::inline v1
