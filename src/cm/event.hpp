#pragma once

#include <rdma/rdma_cma.h>

#include <vector>

#include "base/event_queue.hpp"

namespace weft::cm {

class Id;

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
};

using Channel = EventQueue<Event>;

}  // namespace weft::cm
