#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "harness/check.hpp"

namespace suite {

inline int release(ibv_context* context) { return ibv_close_device(context); }
inline int release(ibv_pd* pd) { return ibv_dealloc_pd(pd); }
inline int release(ibv_mr* mr) { return ibv_dereg_mr(mr); }
inline int release(ibv_mw* mw) { return ibv_dealloc_mw(mw); }
inline int release(ibv_dm* dm) { return ibv_free_dm(dm); }
inline int release(ibv_td* td) { return ibv_dealloc_td(td); }
inline int release(ibv_ah* ah) { return ibv_destroy_ah(ah); }
inline int release(ibv_cq* cq) { return ibv_destroy_cq(cq); }
inline int release(ibv_cq_ex* cq) { return ibv_destroy_cq(ibv_cq_ex_to_cq(cq)); }
inline int release(ibv_qp* qp) { return ibv_destroy_qp(qp); }
inline int release(ibv_srq* srq) { return ibv_destroy_srq(srq); }
inline int release(ibv_xrcd* xrcd) { return ibv_close_xrcd(xrcd); }
inline int release(ibv_comp_channel* channel) { return ibv_destroy_comp_channel(channel); }

inline int release(rdma_event_channel* channel) {
  rdma_destroy_event_channel(channel);
  return 0;
}

inline int release(rdma_addrinfo* info) {
  rdma_freeaddrinfo(info);
  return 0;
}

inline int release(rdma_cm_id* id) {
  if (id->qp != nullptr) rdma_destroy_qp(id);
  return rdma_destroy_id(id);
}

/// Destroys what it was given, last first, and checks that each call succeeds.
class Owner {
 public:
  Owner() = default;
  Owner(const Owner&) = delete;
  ~Owner() {
    for (; !entries_.empty(); entries_.pop_back()) {
      ok(entries_.back().release(), entries_.back().made);
    }
  }

  /// Takes the result of a call that must have succeeded.
  template <class Object>
  Object* own(Object* object, Where where = {}) {
    if (object == nullptr) fail(std::string("The call failed: ") + std::strerror(errno), where);
    entries_.push_back({object, [object] { return release(object); }, where});
    return object;
  }

  /// Runs `undo` in its turn; it must return 0.
  void defer(std::function<int()> undo, Where where = {}) {
    entries_.push_back({nullptr, std::move(undo), where});
  }

  template <class Object>
  Object* disown(Object* object) {
    std::erase_if(entries_, [object](const Entry& entry) { return entry.object == object; });
    return object;
  }

  template <class Object>
  void destroy(Object* object, Where where = {}) {
    ok(release(disown(object)), where);
  }

 private:
  struct Entry {
    const void* object;
    std::function<int()> release;
    Where made;
  };
  std::vector<Entry> entries_;
};

}  // namespace suite
