#include "verbs/window.hpp"

#include "base/text.hpp"
#include "verbs/device.hpp"

namespace weft::verbs {

Window::Window(Domain& domain, ibv_mw_type type)
    : Object(domain.context()),
      domain_(&domain),
      type_(type),
      grant_{.domain = domain.protection(), .owner = this} {
  domain.admit_windows();
  device().keys.add(grant_);
}

Window::~Window() {
  unbind();
  device().keys.remove(grant_);
  device().engines.revoke(grant_.key);
}

Result<Window*, std::string> Window::find(std::uint32_t key, const Domain& domain) {
  const Grant* const grant = domain.device().keys.find_by_index(key);
  if (grant == nullptr || (grant->rights & local_read) != 0) {
    return fail(text("rkey {:#x} names no memory window", key));
  }
  if (grant->domain != domain.protection()) {
    return fail(text("window {:#x} belongs to another protection domain", key));
  }
  return static_cast<Window*>(grant->owner);
}

Result<void, std::string> Window::bind(const Binding& binding, const Domain& domain, wire::Qpn qp) {
  WEFT_TRY(window, find(binding.window_key, domain));
  const bool second_type = window->type_ == IBV_MW_TYPE_2;
  if (second_type && window->region_) {
    return fail(text("type 2 window {:#x} is still bound; invalidate it first", window->key()));
  }
  if (binding.length == 0) {
    if (second_type) return fail(std::string("a type 2 window cannot be bound to 0 bytes"));
    window->unbind();
    window->grant_.key = binding.window_key;
    return {};
  }
  const bool zero_based = (binding.access & IBV_ACCESS_ZERO_BASED) != 0;
  if (zero_based && !second_type) return fail(std::string("a type 1 window cannot be zero-based"));

  const bool writes = (binding.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
  const Access want{binding.region_key,
                    local_read | IBV_ACCESS_MW_BIND | (writes ? IBV_ACCESS_LOCAL_WRITE : 0),
                    binding.address, binding.length, domain.protection()};
  const KeyTable& keys = domain.device().keys;
  const Result<const Grant*, Fault> found = keys.check(want);
  if (!found) return fail(keys.describe(want));
  const Grant& region = **found;

  window->unbind();
  window->region_ = Use(static_cast<Region*>(region.owner));
  window->grant_ = {.key = binding.window_key,
                    .rights = binding.access & remote_rights,
                    .domain = region.domain,
                    .start = zero_based ? 0 : binding.address,
                    .length = binding.length,
                    .memory = region.memory + (binding.address - region.start),
                    .backing = region.backing,
                    .only_qp = second_type ? qp : wire::Qpn{},
                    .owner = window};
  return {};
}

Result<void, std::string> Window::invalidate(std::uint32_t key, const Domain& domain,
                                             wire::Qpn through) {
  WEFT_TRY(window, find(key, domain));
  if (window->type_ != IBV_MW_TYPE_2) {
    return fail(text("window {:#x} is of type 1, which cannot be invalidated", key));
  }
  if (window->key() != key) {
    return fail(text("rkey {:#x} is stale; the window's is {:#x}", key, window->key()));
  }
  if (window->region_ && window->grant_.only_qp != through) {
    return fail(text("window {:#x} is bound to QP {:#x}", key, window->grant_.only_qp.value));
  }
  window->unbind();
  return {};
}

void Window::unbind() {
  if (!region_) return;
  guardian()->for_each_member([this](EngineCore& engine) { engine.revoke(grant_.key); });
  grant_ = {.key = grant_.key, .domain = grant_.domain, .owner = this};
  region_ = {};
}

}  // namespace weft::verbs
