// Owners of verbs objects.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <span>
#include <vector>

#include "base/no_cancel.hpp"
#include "base/result.hpp"
#include "weft/plumbing/unique_fd.hpp"

namespace weft::rs {

struct Release {
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
  void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
  void operator()(ibv_ah* route) const { ibv_destroy_ah(route); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }
  void operator()(rdma_cm_id* id) const { rdma_destroy_id(id); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

/// Takes the result of a call that gives null and errno on failure.
template <class T>
Status own(Owned<T>& owner, T* made) {
  if (made == nullptr) return fail_with_errno();
  owner.reset(made);
  return {};
}

/// For calls that give a negative number and errno.
inline Status checked(long result) { return result < 0 ? fail_with_errno() : Status{}; }
/// For calls that give an errno.
inline Status returned(int error) { return error != 0 ? fail(error) : Status{}; }

/// Zeroed memory and its registration.
class Region {
 public:
  explicit Region(std::size_t size) : memory_(size) {}

  Status enrol(ibv_pd* domain, int access) {
    return own(region_, ibv_reg_mr(domain, memory_.data(), memory_.size(), access));
  }

  std::span<std::byte> bytes() { return memory_; }
  std::uint32_t remote_key() const { return region_->rkey; }
  ibv_sge part(std::size_t offset, std::uint32_t length) const {
    return {reinterpret_cast<std::uintptr_t>(memory_.data() + offset), length, region_->lkey};
  }

 private:
  std::vector<std::byte> memory_;
  Owned<ibv_mr> region_;
};

}  // namespace weft::rs
