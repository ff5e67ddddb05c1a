#include "verbs/region.hpp"

#include <sys/mman.h>

#include "inspect/explain.hpp"
#include "verbs/device.hpp"
#include "verbs/window.hpp"

namespace weft::verbs {
namespace {

using inspect::refuse;

constexpr std::uint32_t grantable = IBV_ACCESS_LOCAL_WRITE | remote_rights | IBV_ACCESS_MW_BIND;
constexpr std::uint32_t optional_flags = IB_UVERBS_ACCESS_OPTIONAL_RANGE;
constexpr std::uint32_t known_flags =
    grantable | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | optional_flags;

// A window can add remote write to a region, so the kernel pins such pages writable too.
bool needs_writable_pages(std::uint32_t access) {
  return (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0;
}

int protection_for(const Region::Range& range) {
  return needs_writable_pages(range.access) ? PROT_READ | PROT_WRITE : PROT_READ;
}

Status check_access(std::uint32_t access, const char* call) {
  if ((access & ~known_flags) != 0) {
    return refuse(EINVAL, "{}: the access flags {:#x} are unknown", call, access & ~known_flags);
  }
  const std::uint32_t writing = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
  if (writing != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return refuse(EINVAL, "{}: {} needs IBV_ACCESS_LOCAL_WRITE too", call,
                  describe_rights(writing));
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<DeviceMemory>> DeviceMemory::allocate(Context& context, std::size_t length) {
  if (length == 0 || length > limits::device_memory_bytes) {
    return refuse(EINVAL, "ibv_alloc_dm: the length is {}; it must be from 1 to {}", length,
                  limits::device_memory_bytes);
  }
  const std::size_t left =
      limits::device_memory_bytes - context.device().device_memory_used[context.port().index];
  if (length > left) {
    return refuse(ENOMEM, "ibv_alloc_dm: {} bytes were asked for, and {} are left", length, left);
  }
  return std::make_unique<DeviceMemory>(context, length);
}

DeviceMemory::DeviceMemory(Context& context, std::size_t length)
    : Object(context), length_(length), bytes_(length) {
  device().device_memory_used[port().index] += length_;
}

DeviceMemory::~DeviceMemory() { device().device_memory_used[port().index] -= length_; }

Result<const Backing*> Region::examine(const Range& range, const char* call) {
  WEFT_CHECK(check_access(range.access, call));
  const auto start = reinterpret_cast<std::uintptr_t>(range.memory);
  if (start + range.length < start || range.iova + range.length < range.iova) {
    return refuse(EINVAL, "{}: {} bytes at {:#x} wrap round the address space", call, range.length,
                  start);
  }
  if (start - pin::page_below(start) != range.iova - pin::page_below(range.iova)) {
    return refuse(EINVAL, "{}: the address {:#x} and the iova {:#x} differ in their page offsets",
                  call, start, range.iova);
  }
  if ((range.access & IBV_ACCESS_ON_DEMAND) != 0) return on_demand_memory;
  // Linux counts pages, not bytes, and an empty range inside a page has one.
  if (range.length == 0 && start == pin::page_below(start))
    return refuse(EINVAL, "{}: the length is 0, and {:#x} is the start of a page", call, start);

  const bool writable = needs_writable_pages(range.access);
  const std::size_t touched = std::max<std::size_t>(range.length, 1);
  if (const Status present = fault_in(range.memory, touched, writable); !present) {
    return refuse(present.error().value, "{}: [{:#x}, {:#x}) is not all mapped{}", call, start,
                  start + touched, writable ? " and writable" : " and readable");
  }
  return range.in_file ? file_memory : nullptr;
}

Result<std::unique_ptr<Region>> Region::over_device_memory(Domain& domain, DeviceMemory& memory,
                                                           std::uint64_t offset, std::size_t length,
                                                           std::uint32_t access) {
  WEFT_CHECK(check_access(access, "ibv_reg_dm_mr"));
  if ((access & IBV_ACCESS_ZERO_BASED) == 0) {
    return refuse(EINVAL, "ibv_reg_dm_mr: device memory needs IBV_ACCESS_ZERO_BASED");
  }
  std::byte* const start = memory.at(offset, length);
  if (start == nullptr) {
    return refuse(EINVAL, "ibv_reg_dm_mr: {} bytes at offset {} are outside the device memory",
                  length, offset);
  }
  return std::make_unique<Region>(domain, Range{start, length, 0, access}, nullptr, &memory);
}

std::unique_ptr<Region> Region::over_nothing(Domain& domain) {
  return std::make_unique<Region>(domain, Range{nullptr, UINT64_MAX, 0, IBV_ACCESS_LOCAL_WRITE},
                                  no_memory);
}

Region::Region(Domain& domain, const Range& range, const Backing* backing, DeviceMemory* memory)
    : Object(domain.context()), domain_(&domain), device_memory_(memory), range_(range) {
  KeyTable& keys = device().keys;
  if (keys.tells_keys_apart()) local_grant_ = std::make_unique<Grant>();
  pin_ = make_pin(range, backing);
  describe(backing);
  keys.make_room(2);
  if (local_grant_) keys.add(*local_grant_);
  keys.add(grant_);
  if (pin_) pin_->set_owner(*this);
  if (is_host_memory()) device().backend.on_registered(grant_);
}

Region::~Region() {
  if (local_grant_) device().keys.remove(*local_grant_);
  device().keys.remove(grant_);
  device().engines.revoke(grant_.key);
  if (is_host_memory()) device().backend.on_deregistered(grant_);
}

Status Region::check_changeable() const {
  if (!is_host_memory()) {
    return refuse(EOPNOTSUPP, "ibv_rereg_mr: only a region of host memory can be changed");
  }
  if (users() != 0) {
    return refuse(EBUSY, "ibv_rereg_mr: {} memory windows are bound to the region", users());
  }
  return {};
}

bool Region::keeps_pages(const Range& range, bool translated) const {
  return pin_ && !translated && (range.access & IBV_ACCESS_ON_DEMAND) == 0 &&
         (pin_->protection() & PROT_WRITE) >= (protection_for(range) & PROT_WRITE);
}

Status Region::reregister(Domain& domain, const Range& range, const Backing* backing,
                          bool translated) {
  WEFT_CHECK(check_access(range.access, "ibv_rereg_mr"));
  const bool keeps_pin = keeps_pages(range, translated);
  std::unique_ptr<pin::Pin> fresh = keeps_pin ? nullptr : make_pin(range, backing);
  // The old pin goes after the pause, since it can be large.
  const Pause paused(device().locks);
  WEFT_CHECK(check_changeable());
  device().engines.revoke(grant_.key);
  // Rights may change under traffic, when the pages must stay where they are.
  const bool moves = range.memory != range_.memory || range.length != range_.length;
  if (moves) device().backend.on_deregistered(grant_);
  domain_ = Use(&domain);
  range_ = range;
  if (!keeps_pin) std::swap(pin_, fresh);
  describe(backing);
  if (pin_) pin_->set_owner(*this);
  if (moves) device().backend.on_registered(grant_);
  return {};
}

void Region::describe(const Backing* backing) {
  grant_ = {.key = grant_.key,
            .rights = (range_.access & grantable) | local_read,
            .domain = domain_->protection(),
            .start = (range_.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : range_.iova,
            .length = range_.length,
            .memory = reinterpret_cast<std::uintptr_t>(range_.memory),
            .backing = pin_ ? pin_->backing() : backing,
            .owner = this};
  if (!local_grant_) return;
  const std::uint32_t key = local_grant_->key;
  *local_grant_ = grant_;
  local_grant_->key = key;
  local_grant_->rights &= ~remote_rights;
}

std::unique_ptr<pin::Pin> Region::make_pin(const Range& range, const Backing* backing) const {
  if (device_memory_ || backing == no_memory || backing == on_demand_memory) return nullptr;
  // Under --check the kernel does the copies, so that even an unmapping which no hook has heard of
  // is a finding, and no crash.
  return std::make_unique<pin::Pin>(
      pin::table(), pin::pages_of(pin::Span::of(range.memory, range.length)), protection_for(range),
      local_grant_ ? on_demand_memory : backing);
}

void Region::on_backing_changed(const Backing* backing) {
  const auto change = [&](Grant& grant) {
    grant.backing = backing;
    device().engines.revoke(grant.key);
  };
  change(grant_);
  if (local_grant_) change(*local_grant_);
  if (users() == 0) return;
  device().keys.for_each([&](Grant& grant) {
    if ((grant.rights & local_read) == 0 && static_cast<Window*>(grant.owner)->region() == this)
      change(grant);
  });
}

void Region::on_stale_use(pin::Span bytes) {
  if (device().on_stale_use) device().on_stale_use(*this, bytes);
}

Result<Segment> Region::locate_for_prefetch(const Domain& domain, const ibv_sge& part, bool write) {
  const KeyTable& keys = domain.device().keys;
  const Access want{part.lkey, local_read | (write ? IBV_ACCESS_LOCAL_WRITE : 0), part.addr,
                    part.length, domain.protection()};
  const Result<const Grant*, Fault> grant = keys.check(want);
  if (!grant) {
    const int posix = grant.error() == Fault::unknown_key     ? ENOENT
                      : grant.error() == Fault::out_of_bounds ? EFAULT
                                                              : EPERM;
    return refuse(posix, "ibv_advise_mr: {}", keys.describe(want));
  }
  if ((static_cast<Region*>((*grant)->owner)->range_.access & IBV_ACCESS_ON_DEMAND) == 0) {
    return refuse(EINVAL, "ibv_advise_mr: lkey {:#x} lacks IBV_ACCESS_ON_DEMAND", part.lkey);
  }
  return KeyTable::segment_of(**grant, part.addr, part.length);
}

}  // namespace weft::verbs
