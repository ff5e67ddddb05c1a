// Event channels, and what reading an event does to a queue pair.
#include <unistd.h>

#include <cstring>

#include "abi/cm/handles.hpp"

namespace weft::abi::rdma {
namespace {

void drop_if_unused(EventChannelHandle& channel) {
  if (channel.closed && channel.ids == 0) library.session->handles.remove(channel.face());
}

/// ESHUTDOWN if another thread has just destroyed it.
Result<EventChannelHandle*> channel_to_read(const rdma_event_channel* channel) {
  const Session* const session = library.session;
  if (session != nullptr && channel != nullptr && channel == session->retired_channel &&
      session->retired_by != pthread_self() &&
      session->handles.find<EventChannelHandle>(channel) == nullptr) {
    return fail(ESHUTDOWN);
  }
  return handle_of<EventChannelHandle>(channel);
}

IdHandle& handle_for(const cm::Id& id) { return *static_cast<IdHandle*>(id.face); }

Status introduce_request(const cm::Event& request, Lock& held) {
  IdHandle& listener = handle_for(*request.listener);
  request.listener->note_request_seen();
  IdHandle& child = publish(*request.id, *listener.channel, listener.storage.context);
  WEFT_CHECK(refresh(child));
  if (!listener.synchronous) return {};
  WEFT_TRY(own, open_channel(held));
  own->closed = child.synchronous = true;
  use_channel(child, own);
  return {};
}

/// Does librdmacm's part, which may turn the event into another.
void act_on(cm::Event& event, IdHandle& id) {
  const auto turn_into = [&](rdma_cm_event_type failure, const Status& status) {
    if (status) return;
    event.type = failure;
    event.status = -status.error().value;
  };
  // The server may have asked for a smaller MTU.
  if (event.type == RDMA_CM_EVENT_CONNECT_RESPONSE) id.path.mtu = id.id->connection().path().mtu;
  if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) {
    turn_into(RDMA_CM_EVENT_ADDR_ERROR, refresh(id));
  } else if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
    turn_into(RDMA_CM_EVENT_ROUTE_ERROR, refresh(id));
  } else if (event.type == RDMA_CM_EVENT_CONNECT_RESPONSE && id.storage.qp != nullptr) {
    Status status = make_ready(id, nullptr);
    if (status) status = id.id->connection().confirm();
    if (!status) move_to_error(id);
    event.type = RDMA_CM_EVENT_ESTABLISHED;
    turn_into(RDMA_CM_EVENT_CONNECT_ERROR, status);
  } else if (event.type == RDMA_CM_EVENT_REJECTED) {
    move_to_error(id);
  } else if (event.type == RDMA_CM_EVENT_MULTICAST_JOIN) {
    turn_into(RDMA_CM_EVENT_MULTICAST_ERROR, finish_join(id, event));
  }
}

Result<rdma_cm_event*> deliver(cm::Event event, Lock& held) {
  EventHandle& handle = library.session->handles.add(std::make_unique<EventHandle>());
  if (event.listener != nullptr) {
    if (const Status introduced = introduce_request(event, held); !introduced) {
      IdHandle& child = handle_for(*event.id);
      library.session->adapter->connections().destroy(*std::exchange(child.id, nullptr));
      use_channel(child, nullptr);
      library.session->handles.remove(child.face());
      library.session->handles.remove(handle.face());
      return fail(introduced.error());
    }
  }
  IdHandle& id = handle_for(*event.id);
  if (event.newer == cm::NewerEvent::none) act_on(event, id);

  handle.counted_on = event.listener != nullptr ? &handle_for(*event.listener) : &id;
  ++handle.counted_on->unacknowledged;
  race_detector::take_up(handle.counted_on->face());
  race_detector::take_up(connection_token(id));
  handle.private_data = std::move(event.private_data);
  rdma_cm_event& face = handle.storage;
  face = {id.face(), event.listener != nullptr ? handle.counted_on->face() : nullptr, event.type,
          event.status};
  if (id.id->type() == IBV_QPT_UD) {
    face.param.ud = event.datagram;
  } else {
    face.param.conn = event.connection;
  }
  // Both forms begin with these two.
  face.param.conn.private_data =
      handle.private_data.empty() ? event.multicast_context : handle.private_data.data();
  face.param.conn.private_data_len = handle.private_data.size();
  if (event.newer != cm::NewerEvent::none) {
    std::memcpy(&face.event, &event.newer, sizeof face.event);
    std::memcpy(&face.param, &event.argument, sizeof event.argument);
  } else if (debug::CallScope::notes() != nullptr) {
    debug::note_result(
        text("{} on id {}, status={}", event_str(event.type), id.number, event.status));
  }
  return &face;
}

}  // namespace

const void* connection_token(const IdHandle& id) {
  static constinit std::array<char, 1 << 16> tokens{};
  const std::uint16_t local = id.id->local().port;
  const std::uint16_t remote = id.id->remote().port;
  return local == 0 || remote == 0 ? nullptr : &tokens[local ^ remote];
}

Result<EventChannelHandle*> open_channel(Lock& held) {
  WEFT_CHECK(open_shared_contexts(held));
  WEFT_TRY(tokens, EventTokens::create());
  return &library.session->handles.add(std::make_unique<EventChannelHandle>(std::move(tokens)));
}

void use_channel(IdHandle& id, EventChannelHandle* channel) {
  if (channel != nullptr) {
    ++channel->ids;
    id.id->migrate(channel->events);
    id.storage.channel = channel->face();
  }
  if (EventChannelHandle* const old = std::exchange(id.channel, channel)) {
    --old->ids;
    drop_if_unused(*old);
  }
}

Status acknowledge(rdma_cm_event* event) {
  WEFT_TRY(handle, handle_of<EventHandle>(event));
  --handle->counted_on->unacknowledged;
  race_detector::pass_on(handle->counted_on->face());
  library.session->handles.remove(event);
  library.acknowledged.notify_all();
  return {};
}

Status complete(rdma_cm_id* id) {
  bool synchronous = false;
  WEFT_CHECK(with_id(id, [&](IdHandle& handle) -> Status {
    synchronous = handle.synchronous;
    if (!synchronous || id->event == nullptr) return {};
    return acknowledge(std::exchange(id->event, nullptr));
  }));
  if (!synchronous) return {};
  if (get_cm_event(id->channel, &id->event) != 0) return fail_with_errno();
  if (id->event->status == 0) return {};
  return fail(id->event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED
                                                         : std::abs(id->event->status));
}

rdma_event_channel* create_event_channel() {
  return pointer_or_null(locked([](Lock& held) -> Result<rdma_event_channel*> {
    WEFT_TRY(channel, open_channel(held));
    return channel->face();
  }));
}

void destroy_event_channel(rdma_event_channel* channel) {
  (void)locked([&]() -> Status {
    WEFT_TRY(handle, handle_of<EventChannelHandle>(channel));
    if (handle->ids != 0) debug::on_still_in_use(channel);
    handle->closed = true;
    library.session->retired_channel = channel;
    library.session->retired_by = pthread_self();
    drop_if_unused(*handle);
    return {};
  });
}

int get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const auto locate = [&]() -> Result<int> {
    WEFT_TRY(handle, channel_to_read(channel));
    if (event == nullptr) return fail(EINVAL);
    return handle->events.descriptor();
  };
  const auto take = [&](Lock& held) -> Result<bool> {
    WEFT_TRY(handle, channel_to_read(channel));
    std::optional<cm::Event> next = handle->events.pop();
    if (!next) return false;
    handle->reader = pthread_self();
    WEFT_TRY(delivered, deliver(std::move(*next), held));
    *event = delivered;
    debug::on_event_taken();
    return true;
  };
  Status status = await_event(locate, take);
  if (!status && status.error().value == EBADF) status = await_event(locate, take);
  // Programs such as rping destroy the channel under their event thread. The kernel lets a thread
  // that is already waiting sleep on, so one that comes a moment late does the same.
  while (!status && status.error().value == ESHUTDOWN) pause();
  return minus_one_or_zero(status);
}

int ack_cm_event(rdma_cm_event* event) {
  return minus_one_or_zero(locked([&] { return acknowledge(event); }));
}

int write_cm_event(rdma_cm_id* id, rdma_cm_event_type event, int status, uint64_t arg) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (cm::NewerEvent{verbs::raw_value(event)} != cm::NewerEvent::user)
      return inspect::refuse(EINVAL, "rdma_write_cm_event: the event must be RDMA_CM_EVENT_USER");
    handle.channel->events.push(
        {.status = status, .id = handle.id, .newer = cm::NewerEvent::user, .argument = arg});
    return {};
  }));
}

const char* event_str(rdma_cm_event_type event) {
  constexpr std::array names{"RDMA_CM_EVENT_ADDR_RESOLVED",     "RDMA_CM_EVENT_ADDR_ERROR",
                             "RDMA_CM_EVENT_ROUTE_RESOLVED",    "RDMA_CM_EVENT_ROUTE_ERROR",
                             "RDMA_CM_EVENT_CONNECT_REQUEST",   "RDMA_CM_EVENT_CONNECT_RESPONSE",
                             "RDMA_CM_EVENT_CONNECT_ERROR",     "RDMA_CM_EVENT_UNREACHABLE",
                             "RDMA_CM_EVENT_REJECTED",          "RDMA_CM_EVENT_ESTABLISHED",
                             "RDMA_CM_EVENT_DISCONNECTED",      "RDMA_CM_EVENT_DEVICE_REMOVAL",
                             "RDMA_CM_EVENT_MULTICAST_JOIN",    "RDMA_CM_EVENT_MULTICAST_ERROR",
                             "RDMA_CM_EVENT_ADDR_CHANGE",       "RDMA_CM_EVENT_TIMEWAIT_EXIT",
                             "RDMA_CM_EVENT_ADDRINFO_RESOLVED", "RDMA_CM_EVENT_ADDRINFO_ERROR"};
  const std::uint32_t index = verbs::raw_value(event);
  return index < names.size() ? names[index] : "UNKNOWN EVENT";
}

}  // namespace weft::abi::rdma
