#pragma once

#include <rdma/rdma_cma.h>

#include <vector>

#include "base/event_queue.hpp"

namespace weft::cm {

class Id;

/// Values of rdma_cm_event_type that older headers lack.
enum class NewerEvent : std::uint32_t { none = 0, addrinfo_resolved = 16, user = 18 };

struct Event {
  rdma_cm_event_type type;
  int status = 0;
  Id* id = nullptr;
  Id* listener = nullptr;  // of a connect request
  /// The private data pointers in these two are left null.
  rdma_conn_param connection{};
  rdma_ud_param datagram{};
  std::vector<std::byte> private_data;
  void* multicast_context = nullptr;
  NewerEvent newer = NewerEvent::none;  // stands in place of `type`
  std::uint64_t argument = 0;           // of a user's event
};

using Channel = EventQueue<Event>;

}  // namespace weft::cm
