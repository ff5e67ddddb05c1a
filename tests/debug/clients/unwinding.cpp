// Error paths, for call faults and for `weft sweep`.
#include <unistd.h>

#include <cstdio>

#include "rig.hpp"

namespace {

alignas(page) char memory[64 * page];

int serve(ibv_context* context) {
  int status = 1;
  ibv_cq* cq = nullptr;
  ibv_mr* mr = nullptr;
  ibv_pd* const pd = ibv_alloc_pd(context);
  if (pd == nullptr) goto out;
  cq = ibv_create_cq(context, 16, nullptr, nullptr, 0);
  if (cq == nullptr) goto free_pd;
  mr = ibv_reg_mr(pd, memory, page, 0);
  if (mr == nullptr && !fixed) goto free_pd;
  if (mr == nullptr) goto free_cq;

  status = 0;
  ibv_dereg_mr(mr);
free_cq:
  ibv_destroy_cq(cq);
free_pd:
  ibv_dealloc_pd(pd);
out:
  return status;
}

int with_device(int (*body)(ibv_context* context)) {
  ibv_device** const list = ibv_get_device_list(nullptr);
  if (list == nullptr) return 1;
  ibv_context* const context = ibv_open_device(list[0]);
  ibv_free_device_list(list);
  if (context == nullptr) return 1;
  const int status = body(context);
  ibv_close_device(context);
  return status;
}

SCENARIO(wrong_goto) { return with_device(serve); }

SCENARIO(unchecked_result) {
  return with_device([](ibv_context* context) {
    ibv_comp_channel* const channel = ibv_create_comp_channel(context);
    if (fixed && channel == nullptr) return 1;
    std::printf("waiting on descriptor %d\n", channel->fd);
    return ibv_destroy_comp_channel(channel);
  });
}

SCENARIO(loop) {
  ibv_device** const list = ibv_get_device_list(nullptr);
  if (list == nullptr) return 1;
  ibv_context* const context = ibv_open_device(list[0]);
  ibv_free_device_list(list);
  if (context == nullptr) return 1;
  for (int turn = 0; turn < 5; ++turn) {
    if (ibv_pd* const pd = ibv_alloc_pd(context)) ibv_dealloc_pd(pd);
  }
  return ibv_close_device(context);
}

SCENARIO(endless_wait) {
  rdma_event_channel* const channel = rdma_create_event_channel();
  if (channel == nullptr) return 1;
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0) {
    rdma_destroy_id(id);
  } else if (!fixed) {
    next_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  }
  rdma_destroy_event_channel(channel);
  return 0;
}

SCENARIO(too_much_locked_memory) {
  return with_device([](ibv_context* context) {
    ibv_pd* const pd = made(ibv_alloc_pd(context));
    std::size_t size = sizeof memory;
    ibv_mr* mr = ibv_reg_mr(pd, memory, size, 0);
    while (fixed && mr == nullptr && errno == ENOMEM) mr = ibv_reg_mr(pd, memory, size /= 2, 0);
    if (mr != nullptr) std::printf("registered %zu bytes\n", size);
    const int status = mr != nullptr ? ibv_dereg_mr(mr) : 1;
    ibv_dealloc_pd(pd);
    return status;
  });
}

/// Prints a dot for each call that succeeds, and the errno of each that fails.
SCENARIO(twenty_allocations) {
  return with_device([](ibv_context* context) {
    for (int count = 0; count < 20; ++count) {
      ibv_pd* const pd = ibv_alloc_pd(context);
      std::printf(pd != nullptr ? ". " : "%d ", errno);
      if (pd != nullptr) ibv_dealloc_pd(pd);
    }
    return 0;
  });
}

}  // namespace
