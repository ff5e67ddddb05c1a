// rdma_cm's handles, and the steps that its calls share. Those that give a Status need the lock,
// unless they say that they block.
#pragma once

#include "abi/cm/calls.hpp"
#include "abi/verbs_handles.hpp"
#include "cm/id.hpp"

namespace weft::abi::rdma {

/// The greatest read depth, in the width that rdma_conn_param gives it.
inline constexpr std::uint8_t deepest = verbs::limits::read_depth;

struct EventChannelHandle : HandleBase {
  using FaceType = rdma_event_channel;
  static constexpr char name[] = "rdma_cm event channel";

  explicit EventChannelHandle(EventTokens tokens)
      : events(std::move(tokens), library.locks.events), storage{events.descriptor()} {}
  rdma_event_channel* face() { return &storage; }

  cm::Channel events;
  rdma_event_channel storage;
  std::uint32_t ids = 0;
  std::optional<pthread_t> reader;  // of the last event, until it is seen to have stopped reading
  bool closed = false;              // destroyed by the program while ids still used it
};

struct Membership {
  IpAddress group;
  bool listens;
  bool attached = false;
};

using AddressList = std::unique_ptr<rdma_addrinfo, void (*)(rdma_addrinfo*)>;

struct IdHandle : HandleBase {
  using FaceType = rdma_cm_id;
  static constexpr char name[] = "rdma_cm id";

  rdma_cm_id* face() { return &storage; }
  std::string_view device_name() const override {
    return storage.verbs != nullptr ? storage.verbs->device->name : "";
  }

  rdma_cm_id storage{};
  ibv_sa_path_rec path{};
  cm::Id* id = nullptr;
  EventChannelHandle* channel = nullptr;
  /// It has a channel of its own, and its calls wait for their events.
  bool synchronous = false;
  std::uint32_t unacknowledged = 0;
  /// From rdma_create_ep, for the queue pairs of a listener's requests.
  std::optional<ibv_qp_init_attr> qp_template;
  std::vector<Membership> groups;
  /// From rdma_resolve_addrinfo, until the program takes it.
  AddressList resolved{nullptr, freeaddrinfo};
};

struct EventHandle : HandleBase {
  using FaceType = rdma_cm_event;
  static constexpr char name[] = "rdma_cm event";

  rdma_cm_event* face() { return &storage; }

  rdma_cm_event storage{};
  std::vector<std::byte> private_data;
  IdHandle* counted_on = nullptr;
};

/// Opens the contexts that ids share.
Status open_shared_contexts(Lock& held);
/// Of the port with that index.
Result<ibv_pd*> default_domain(std::uint8_t index);

Result<EventChannelHandle*> open_channel(Lock& held);
/// Moves `id` to `channel`, or to none. A channel goes once it is closed and has no ids.
void use_channel(IdHandle& id, EventChannelHandle* channel);
IdHandle& publish(cm::Id& id, EventChannelHandle& channel, void* context);
/// Copies the addresses, the device and the path to where the program reads them.
Status refresh(IdHandle& id);
Status create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space,
                 ibv_qp_type type, Lock& held);

Status acknowledge(rdma_cm_event* event);
/// Blocks. For a synchronous id, waits for the event that answers the last call.
Status complete(rdma_cm_id* id);

/// Takes the id's queue pair, if it has one, to RTS.
Status make_ready(IdHandle& id, const rdma_conn_param* accepting);
void move_to_error(IdHandle& id);
/// Attaches the id's queue pair to the group that `joined` announces.
Status finish_join(IdHandle& id, const cm::Event& joined);

/// For a race detector. It is the same for both ends of a connection, so that an event comes after
/// the call at the other end that caused it.
const void* connection_token(const IdHandle& id);

/// Runs `body` on an id under the lock.
template <class Body>
Status with_id(rdma_cm_id* id, Body body) {
  return locked([&]() -> Status {
    WEFT_TRY(handle, handle_of<IdHandle>(id));
    race_detector::pass_on(connection_token(*handle));
    return body(*handle);
  });
}

/// For the calls that are answered by an event.
template <class Body>
int start_and_complete(rdma_cm_id* id, Body body) {
  const Status started = with_id(id, body);
  return minus_one_or_zero(started ? complete(id) : started);
}

Result<SocketAddress> parse_address(const sockaddr* address, const char* call);

}  // namespace weft::abi::rdma
