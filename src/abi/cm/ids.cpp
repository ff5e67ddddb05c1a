// Ids and their addresses.
#include <endian.h>

#include "abi/cm/handles.hpp"
#include "abi/device_list.hpp"

namespace weft::abi::rdma {
namespace {

using inspect::refuse;

void describe_path(IdHandle& id) {
  const cm::Path& path = id.id->connection().path();
  constexpr std::uint8_t exactly = 2;
  constexpr std::uint8_t packet_life_code = 16;
  id.path = {.dgid = verbs::to_gid(path.route.destination),
             .sgid = verbs::to_gid(path.route.source),
             .dlid = htobe16(path.route.lid),
             .slid = htobe16(id.id->port().lid),
             .flow_label = htobe32(path.route.flow_label),
             .hop_limit = path.route.hop_limit,
             .traffic_class = path.route.traffic_class,
             .reversible = 1,
             .numb_path = 1,
             .pkey = wire::default_pkey,
             .mtu_selector = exactly,
             .mtu = static_cast<std::uint8_t>(path.mtu),
             .rate_selector = exactly,
             .rate = IBV_RATE_100_GBPS,
             .packet_life_time_selector = exactly,
             .packet_life_time = packet_life_code};
}

__be16 port_of(const sockaddr& address) {
  const std::optional<SocketAddress> parsed = SocketAddress::from(&address);
  return parsed ? htobe16(parsed->port) : 0;
}

/// libfabric binds such an id, and looks for the host's other addresses only if that gives it no
/// device, as loopback never does in Linux. The id gets its device once it listens or resolves.
bool is_address_probe(const IdHandle& id, const SocketAddress& address) {
  return id.synchronous && address.ip.is_loopback() && address.port == 0 &&
         !id.id->port().gids[0].gid.is_loopback();
}

/// Destroying an id withdraws its unread events. An event thread whose poll has just seen one then
/// blocks in rdma_get_cm_event for ever, as rping's does. On hardware that thread is long done,
/// since tearing down a queue pair takes milliseconds; here it is given that time.
void let_reader_catch_up(rdma_cm_id* id, Lock& held) {
  constexpr std::chrono::milliseconds grace{10};
  for (const Instant end = Clock::now() + grace;;) {
    const std::uint32_t ticket = library.acknowledged.ticket();
    const IdHandle* const handle = library.session->handles.find<IdHandle>(id);
    if (handle == nullptr || handle->synchronous) return;
    EventChannelHandle& channel = *handle->channel;
    if (channel.reader.value_or(pthread_self()) == pthread_self()) return;
    if (!channel.events.has([&](const cm::Event& event) { return event.id == handle->id; })) return;
    if (Clock::now() >= end) return channel.reader.reset();
    library.acknowledged.wait(held, ticket, grace);
  }
}

/// Waits until the program has acknowledged the id's events, and gives the id if it still exists.
Result<IdHandle*> settled(rdma_cm_id* id, Lock& held) {
  await_acknowledgements(held, IdHandle::name, id, [&] {
    const IdHandle* const handle = library.session->handles.find<IdHandle>(id);
    return handle == nullptr || handle->unacknowledged == 0;
  });
  return handle_of<IdHandle>(id);
}

}  // namespace

Result<SocketAddress> parse_address(const sockaddr* address, const char* call) {
  if (const std::optional<SocketAddress> parsed = SocketAddress::from(address)) {
    if (debug::CallScope::notes() != nullptr) debug::note_argument(parsed->to_string());
    return *parsed;
  }
  if (address == nullptr) return refuse(EINVAL, "{}: the address is null", call);
  return refuse(EAFNOSUPPORT, "{}: the address has family {}; only AF_INET and AF_INET6 work", call,
                address->sa_family);
}

// As librdmacm does, it opens them all at once.
Status open_shared_contexts(Lock& held) {
  for (std::size_t index = 0; index == 0 || index < library.session->adapter->device().ports.size();
       ++index) {
    if (library.session != nullptr && library.session->cm[index].context != nullptr) continue;
    const ibv_device* const device =
        index == 0 ? nullptr : face_of(library.session->adapter->device().ports[index]);
    WEFT_TRY(context, open_context(device, held));
    library.session->cm[index].context = context;
  }
  return {};
}

Result<ibv_pd*> default_domain(std::uint8_t index) {
  CmDefaults& defaults = library.session->cm[index];
  if (defaults.domain == nullptr) {
    WEFT_TRY(domain, allocate_domain(defaults.context));
    defaults.domain = domain;
  }
  return defaults.domain;
}

IdHandle& publish(cm::Id& id, EventChannelHandle& channel, void* context) {
  IdHandle& handle = library.session->handles.add(std::make_unique<IdHandle>());
  handle.id = &id;
  handle.storage = {.context = context, .ps = id.space(), .qp_type = id.type()};
  id.face = &handle;
  use_channel(handle, &channel);
  return handle;
}

Status refresh(IdHandle& id) {
  rdma_cm_id& face = id.storage;
  rdma_addr& addresses = face.route.addr;
  id.id->local().store(addresses.src_storage);
  if (!id.id->has_device()) return {};
  if (face.verbs == nullptr) {
    WEFT_TRY(domain, default_domain(id.id->port().index));
    face.verbs = domain->context;
    face.port_num = verbs::port_number;
    if (face.pd == nullptr) face.pd = domain;
  }
  describe_path(id);
  addresses.addr.ibaddr.sgid = id.path.sgid;
  addresses.addr.ibaddr.pkey = id.path.pkey;
  if (id.id->stage() < cm::Id::Stage::address_resolved) return {};
  id.id->remote().store(addresses.dst_storage);
  addresses.addr.ibaddr.dgid = id.path.dgid;
  if (id.id->stage() < cm::Id::Stage::route_resolved ||
      !id.id->manager().device().dialect.has_packets)
    return {};
  face.route.path_rec = &id.path;
  face.route.num_paths = 1;
  return {};
}

Status create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space,
                 ibv_qp_type type, Lock& held) {
  const std::uint32_t number = verbs::raw_value(space);
  if (number != RDMA_PS_TCP && number != RDMA_PS_UDP && number != RDMA_PS_IB &&
      number != RDMA_PS_IPOIB) {
    return refuse(EINVAL, "rdma_create_id: {:#x} is not a port space", number);
  }
  WEFT_TRY(events,
           channel == nullptr ? open_channel(held) : handle_of<EventChannelHandle>(channel));
  IdHandle& handle =
      publish(library.session->adapter->connections().create(events->events, space, type), *events,
              context);
  if (channel == nullptr) events->closed = handle.synchronous = true;
  *id = handle.face();
  return {};
}

int create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space) {
  const bool datagram =
      verbs::raw_value(space) == RDMA_PS_UDP || verbs::raw_value(space) == RDMA_PS_IPOIB;
  return minus_one_or_zero(locked([&](Lock& held) {
    return create_id(channel, id, context, space, datagram ? IBV_QPT_UD : IBV_QPT_RC, held);
  }));
}

int destroy_id(rdma_cm_id* id) {
  return minus_one_or_zero(locked([&](Lock& held) -> Status {
    WEFT_CHECK(handle_of<IdHandle>(id));
    if (id->event != nullptr) (void)acknowledge(std::exchange(id->event, nullptr));
    let_reader_catch_up(id, held);
    WEFT_TRY(handle, settled(id, held));
    race_detector::pass_on(connection_token(*handle));
    library.session->adapter->connections().destroy(*handle->id);
    use_channel(*handle, nullptr);
    library.session->handles.remove(id);
    return {};
  }));
}

int migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  return minus_one_or_zero(locked([&](Lock& held) -> Status {
    WEFT_TRY(handle, handle_of<IdHandle>(id));
    if (handle->synchronous && channel == nullptr)
      return refuse(EINVAL, "rdma_migrate_id: the id is synchronous already");
    WEFT_TRY(events,
             channel == nullptr ? open_channel(held) : handle_of<EventChannelHandle>(channel));
    if (handle->synchronous && id->event != nullptr)
      (void)acknowledge(std::exchange(id->event, nullptr));
    handle->synchronous = channel == nullptr;
    if (handle->synchronous) events->closed = true;
    use_channel(*handle, events);
    WEFT_CHECK(settled(id, held));
    return {};
  }));
}

int set_option(rdma_cm_id* id, int level, int name, void* value, size_t size) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (level != RDMA_OPTION_ID)
      return refuse(ENOSYS, "rdma_set_option: only the level RDMA_OPTION_ID has options here");
    return handle.id->set_option(name, value, size);
  }));
}

int bind_addr(rdma_cm_id* id, sockaddr* address) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    WEFT_TRY(local, parse_address(address, "rdma_bind_addr"));
    WEFT_CHECK(handle.id->bind(local));
    if (!is_address_probe(handle, local)) return refresh(handle);
    handle.id->local().store(id->route.addr.src_storage);
    return {};
  }));
}

int listen(rdma_cm_id* id, int backlog) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    WEFT_CHECK(handle.id->listen(backlog));
    return refresh(handle);
  }));
}

int resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout_ms) {
  return start_and_complete(id, [&](IdHandle& handle) -> Status {
    WEFT_TRY(remote, parse_address(destination, "rdma_resolve_addr"));
    if (source != nullptr && source->sa_family != AF_UNSPEC)
      WEFT_CHECK(parse_address(source, "rdma_resolve_addr"));
    // The kernel takes it as unsigned.
    const std::chrono::milliseconds timeout{static_cast<std::uint32_t>(timeout_ms)};
    WEFT_CHECK(handle.id->resolve_address(SocketAddress::from(source), remote, timeout));
    remote.store(id->route.addr.dst_storage);
    return {};
  });
}

// There is no subnet manager to ask, so this takes no time.
int resolve_route(rdma_cm_id* id, int timeout_ms) {
  return start_and_complete(id, [=](IdHandle& handle) -> Status {
    if (timeout_ms == 0) return inspect::refuse(EINVAL, "rdma_resolve_route: timeout_ms is 0");
    return handle.id->resolve_route();
  });
}

__be16 get_src_port(rdma_cm_id* id) { return port_of(id->route.addr.src_addr); }
__be16 get_dst_port(rdma_cm_id* id) { return port_of(id->route.addr.dst_addr); }

ibv_context** get_devices(int* count) {
  if (count != nullptr) *count = 0;
  return pointer_or_null(locked([&](Lock& held) -> Result<ibv_context**> {
    WEFT_CHECK(open_shared_contexts(held));
    const std::vector<verbs::Port>& ports = library.session->adapter->device().ports;
    auto** const list = new ibv_context* [ports.size() + 1] {};
    int listed = 0;
    for (const verbs::Port& port : ports) {
      if (!port.removed) list[listed++] = library.session->cm[port.index].context;
    }
    if (count != nullptr) *count = listed;
    return list;
  }));
}

void free_devices(ibv_context** list) { delete[] list; }

}  // namespace weft::abi::rdma
