// Regions, windows and device memory.
#include <cstring>

#include "abi/settling.hpp"
#include "abi/verbs_handles.hpp"
#include "abi/watcher.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace weft::abi {
namespace {

using inspect::refuse;
using verbs::Region;

void describe(ibv_mr& mr, ibv_pd* pd, void* address, const Region& region) {
  mr.pd = pd;
  mr.addr = address;
  mr.length = region.grant().length;
  mr.lkey = region.lkey();
  mr.rkey = region.grant().key;
}

Result<ibv_mr*> publish(ibv_pd* pd, void* address, std::unique_ptr<Region> region) {
  WEFT_TRY(handle, library.session->handles.adopt<RegionHandle>(pd->context, std::move(region)));
  describe(*handle->face(), pd, address, handle->object());
  return handle->face();
}

Region::Range host_range(void* address, std::size_t length, std::uint64_t iova,
                         std::uint32_t access) {
  return {address, length, iova, access, is_in_file(pin::Span::of(address, length))};
}

/// Faulting in a large range takes long, and nobody must wait for that.
Result<const Backing*> examine(const Region::Range& range, const char* call, Lock& held) {
  const Released meanwhile(held);
  return Region::examine(range, call);
}

Status admit_pinning(const Region::Range& range, const Region* replaced = nullptr) {
  if ((range.access & IBV_ACCESS_ON_DEMAND) != 0) return {};
  return debug::admit_pinning(range.memory, range.length, replaced);
}

ibv_mr* alloc_null_mr(ibv_pd* pd) {
  return pointer_or_null(locked("ibv_alloc_null_mr", [&]() -> Result<ibv_mr*> {
    WEFT_TRY(domain, handle_of<DomainHandle>(pd));
    return publish(pd, nullptr, Region::over_nothing(domain->object()));
  }));
}

int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
              std::uint32_t count) {
  return errno_or_zero(locked("ibv_advise_mr", [&](Lock& held) -> Status {
    WEFT_CHECK(handle_of<DomainHandle>(pd));
    const std::uint32_t kind = verbs::raw_value(advice);
    if (kind > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
      return refuse(EOPNOTSUPP, "ibv_advise_mr: advice {} is unknown", kind);
    if ((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) != 0)
      return refuse(EINVAL, "ibv_advise_mr: the flags {:#x} are unknown", flags);
    for (const ibv_sge& part : std::span(list, count)) {
      const bool write = kind == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
      WEFT_TRY(domain, handle_of<DomainHandle>(pd));
      WEFT_TRY(pages, Region::locate_for_prefetch(domain->object(), part, write));
      if (kind == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) continue;
      const Released meanwhile(held);
      if (!fault_in(pages.data, pages.length, write)) {
        return refuse(EFAULT, "ibv_advise_mr: the {} bytes at {:#x} are not all mapped{}",
                      part.length, part.addr, write ? " and writable" : "");
      }
    }
    return {};
  }));
}

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  return pointer_or_null(locked("ibv_alloc_mw", [&]() -> Result<ibv_mw*> {
    WEFT_TRY(domain, handle_of<DomainHandle>(pd));
    if (const std::uint32_t kind = verbs::raw_value(type);
        kind != IBV_MW_TYPE_1 && kind != IBV_MW_TYPE_2) {
      return refuse(EINVAL, "ibv_alloc_mw: there is no window type {}", kind);
    }
    WEFT_TRY(handle, library.session->handles.adopt<WindowHandle>(
                         pd->context, std::make_shared<verbs::Window>(domain->object(), type)));
    ibv_mw* const mw = handle->face();
    mw->pd = pd;
    mw->rkey = handle->object().key();
    mw->type = type;
    return mw;
  }));
}

int dealloc_mw(ibv_mw* mw) {
  return errno_or_zero(locked("ibv_dealloc_mw", [&](Lock& held) -> Status {
    WEFT_TRY(window, handle_of<WindowHandle>(mw));
    catch_up(window->object());
    return destroy<WindowHandle>(mw, held);
  }));
}

/// A type 1 bind is a work request whose new key the library chooses.
int bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  ibv_send_wr request{
      .wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags};
  request.bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info};
  const int error = post_together("ibv_bind_mw", qp, &request);
  if (error == 0) mw->rkey = request.bind_mw.rkey;
  return error;
}

Result<std::byte*> device_bytes(ibv_dm* dm, std::uint64_t offset, std::size_t length) {
  WEFT_TRY(memory, handle_of<DeviceMemoryHandle>(dm));
  if (offset % 4 != 0 || length % 4 != 0)
    return refuse(EINVAL, "device memory is copied in aligned words of 4 bytes");
  std::byte* const bytes = memory->object().at(offset, length);
  if (bytes == nullptr)
    return refuse(EFAULT, "{} bytes at offset {} are outside the device memory", length, offset);
  return bytes;
}

int memcpy_to_dm(ibv_dm* dm, std::uint64_t offset, const void* from, size_t length) {
  return errno_or_zero(locked("ibv_memcpy_to_dm", [&]() -> Status {
    WEFT_TRY(bytes, device_bytes(dm, offset, length));
    std::memcpy(bytes, from, length);
    return {};
  }));
}

int memcpy_from_dm(void* to, ibv_dm* dm, std::uint64_t offset, size_t length) {
  return errno_or_zero(locked("ibv_memcpy_from_dm", [&]() -> Status {
    WEFT_TRY(bytes, device_bytes(dm, offset, length));
    std::memcpy(to, bytes, length);
    return {};
  }));
}

ibv_dm* alloc_dm(ibv_context* context, ibv_alloc_dm_attr* attributes) {
  return pointer_or_null(locked("ibv_alloc_dm", [&]() -> Result<ibv_dm*> {
    WEFT_TRY(owner, handle_of<ContextHandle>(context));
    if (attributes->comp_mask != 0) return refuse(EINVAL, "ibv_alloc_dm: comp_mask must be 0");
    WEFT_TRY(memory, verbs::DeviceMemory::allocate(owner->context, attributes->length));
    WEFT_TRY(handle,
             library.session->handles.adopt<DeviceMemoryHandle>(context, std::move(memory)));
    ibv_dm* const dm = handle->face();
    dm->memcpy_to_dm = memcpy_to_dm;
    dm->memcpy_from_dm = memcpy_from_dm;
    dm->comp_mask = IBV_DM_MASK_HANDLE;
    return dm;
  }));
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, std::uint64_t offset, size_t length, unsigned access) {
  return pointer_or_null(locked("ibv_reg_dm_mr", [&]() -> Result<ibv_mr*> {
    WEFT_TRY(domain, handle_of<DomainHandle>(pd));
    WEFT_CHECK(handle_of<DeviceMemoryHandle>(dm));
    WEFT_TRY(memory, parent_of<DeviceMemoryHandle>(dm, domain->object().context()));
    WEFT_TRY(region, Region::over_device_memory(domain->object(), *memory, offset, length, access));
    return publish(pd, nullptr, std::move(region));
  }));
}

Status reregister(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length, int access,
                  Lock& held) {
  WEFT_TRY(before, handle_of<RegionHandle>(mr));
  Region::Range range = before->object().range();
  const bool translated = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
  range = translated
              ? host_range(address, length, reinterpret_cast<std::uintptr_t>(address), range.access)
              : host_range(range.memory, range.length, range.iova, range.access);
  if ((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) range.access = access;
  if ((flags & IBV_REREG_MR_CHANGE_PD) == 0) pd = mr->pd;
  WEFT_CHECK(handle_of<DomainHandle>(pd));
  WEFT_CHECK(admit_pinning(range, &before->object()));
  {
    const verbs::Custody custody(before->object());
    WEFT_CHECK(before->object().check_changeable());
  }
  const bool keeps_pages = before->object().keeps_pages(range, translated);
  settle_region(before->object(), held);
  WEFT_TRY(backing,
           keeps_pages ? Result<const Backing*>(nullptr) : examine(range, "ibv_rereg_mr", held));

  WEFT_TRY(handle, handle_of<RegionHandle>(mr));
  Region& region = handle->object();
  WEFT_TRY(domain, parent_of<DomainHandle>(pd, region.context()));
  WEFT_CHECK(region.reregister(*domain, range, backing, translated));
  describe(*mr, pd, range.memory, region);
  return {};
}

}  // namespace

void install_memory_calls(verbs_context& context) {
  context.alloc_null_mr = alloc_null_mr;
  context.advise_mr = advise_mr;
  context.alloc_dm = alloc_dm;
  context.free_dm = [](ibv_dm* dm) { return destroy_call<DeviceMemoryHandle>("ibv_free_dm", dm); };
  context.reg_dm_mr = reg_dm_mr;
  context.context.ops.alloc_mw = alloc_mw;
  context.context.ops.bind_mw = bind_mw;
  context.context.ops.dealloc_mw = dealloc_mw;
}

WEFT_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, std::uint64_t iova,
                                     unsigned access) {
  const Region::Range range = host_range(addr, length, iova, access);
  return pointer_or_null(locked("ibv_reg_mr_iova2", [&](Lock& held) -> Result<ibv_mr*> {
    WEFT_CHECK(handle_of<DomainHandle>(pd));
    WEFT_CHECK(admit_pinning(range));
    WEFT_TRY(backing, examine(range, "ibv_reg_mr", held));
    WEFT_TRY(domain, handle_of<DomainHandle>(pd));
    return publish(pd, addr, std::make_unique<Region>(domain->object(), range, backing));
  }));
}

WEFT_EXPORT ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, std::uint64_t iova,
                                    int access) {
  return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

WEFT_EXPORT ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<std::uintptr_t>(addr), access);
}

WEFT_EXPORT int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, size_t length,
                             int access) {
  // libibverbs blames the input for what it checks itself, and the command for all the rest.
  ibv_rereg_mr_err_code blame = IBV_REREG_MR_ERR_INPUT;
  const Status status = locked("ibv_rereg_mr", [&](Lock& held) -> Status {
    WEFT_TRY(handle, handle_of<RegionHandle>(mr));
    if (handle->object().is_null())
      return refuse(EINVAL, "ibv_rereg_mr: a null region cannot be changed");
    const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    if ((flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) != 0 ||
        (moves && (addr == nullptr || length == 0)) ||
        (access != 0 && (flags & IBV_REREG_MR_CHANGE_ACCESS) == 0)) {
      return refuse(EINVAL, "ibv_rereg_mr: the flags {:#x} do not match the other arguments",
                    flags);
    }
    blame = IBV_REREG_MR_ERR_CMD;
    if (flags == 0) return refuse(EINVAL, "ibv_rereg_mr: the flags ask for no change");
    return reregister(mr, flags, pd, addr, length, access, held);
  });
  return errno_or_zero(status) == 0 ? 0 : blame;
}

WEFT_EXPORT int ibv_dereg_mr(ibv_mr* mr) {
  return errno_or_zero(locked("ibv_dereg_mr", [&](Lock& held) -> Status {
    WEFT_TRY(handle, handle_of<RegionHandle>(mr));
    debug::on_deregistering(handle->object());
    settle_region(handle->object(), held);
    WEFT_CHECK(destroy<RegionHandle>(mr, held));
    release_heap();
    return {};
  }));
}

}  // namespace weft::abi
