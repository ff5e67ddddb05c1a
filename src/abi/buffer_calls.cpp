// Buffers that the library allocates, and the registration that can name them. These calls are
// newer than the oldest headers that Weft builds with, so their layouts are stated here.
#include <cstdlib>

#include "abi/verbs_handles.hpp"

struct ibv_mr_init_attr;

/// Opaque to programs.
// NOLINTNEXTLINE(readability-identifier-naming): rdma-core names it.
struct ibv_buf {
  ibv_pd* pd;
  weft::pin::Span bytes;
};

namespace weft::abi {
namespace {

/// ibv_mr_init_attr. A program's may end after the last field that its mask names.
struct Registration {
  enum : std::uint64_t {
    has_iova = 1 << 0,
    has_address = 1 << 1,
    has_dmabuf = 1 << 2,
    has_dmabuf_offset = 1 << 3,
    has_buffer = 1 << 5,
  };

  std::size_t length;
  int access;
  std::uint64_t mask;
  std::uint64_t iova;
  void* address;
  int dmabuf;
  std::uint64_t dmabuf_offset;
  void* dma_handle;
  const ibv_buf* buffer;
};

Status check_registration(const ibv_pd* pd, const Registration& wanted) {
  using inspect::refuse;
  constexpr std::uint64_t dmabuf = Registration::has_dmabuf | Registration::has_dmabuf_offset;
  constexpr std::uint64_t known =
      Registration::has_iova | Registration::has_address | Registration::has_buffer | dmabuf;
  if ((wanted.mask & ~known) != 0 || wanted.mask == (dmabuf | Registration::has_iova))
    return refuse(EOPNOTSUPP, "ibv_reg_mr_ex: the device has no dma-buf and no DMA handles");
  if ((wanted.mask & Registration::has_address) == 0 || (wanted.mask & dmabuf) != 0)
    return refuse(EINVAL, "ibv_reg_mr_ex: comp_mask must name an address, and no dma-buf");
  if ((wanted.mask & Registration::has_buffer) == 0) return {};
  if (wanted.buffer == nullptr || wanted.buffer->pd != pd)
    return refuse(EINVAL, "ibv_reg_buf_mr: the buffer is not of this protection domain");
  const pin::Span whole = wanted.buffer->bytes;
  const pin::Span part = pin::Span::of(wanted.address, wanted.length);
  if (part.end >= part.start && whole.contains(part)) return {};
  return refuse(EINVAL, "ibv_reg_buf_mr: {} bytes at {:#x} are outside the buffer [{:#x}, {:#x})",
                wanted.length, part.start, whole.start, whole.end);
}

ibv_mr* register_as(ibv_pd* pd, const Registration& wanted) {
  if (errno_or_zero(locked([&] { return check_registration(pd, wanted); })) != 0) return nullptr;
  const std::uint64_t iova = (wanted.mask & Registration::has_iova) != 0
                                 ? wanted.iova
                                 : reinterpret_cast<std::uintptr_t>(wanted.address);
  return ibv_reg_mr_iova2(pd, wanted.address, wanted.length, iova, wanted.access);
}

}  // namespace

WEFT_EXPORT ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* mr_init_attr) {
  return register_as(pd, *reinterpret_cast<const Registration*>(mr_init_attr));
}

WEFT_EXPORT ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buf, void* addr, size_t length,
                                   int access) {
  return register_as(pd, {.length = length,
                          .access = access,
                          .mask = Registration::has_address | Registration::has_buffer,
                          .address = addr,
                          .buffer = buf});
}

WEFT_EXPORT void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buf) {
  const Status usable = locked("ibv_alloc_buf", [&]() -> Status {
    WEFT_CHECK(handle_of<DomainHandle>(pd));
    return {};
  });
  if (errno_or_zero(usable) != 0) return nullptr;
  std::unique_ptr<ibv_buf> buffer(new (std::nothrow) ibv_buf{.pd = pd});
  void* bytes = nullptr;
  if (!buffer || posix_memalign(&bytes, getpagesize(), size) != 0)
    return pointer_or_null<void>(fail(ENOMEM));
  buffer->bytes = pin::Span::of(bytes, size);
  *buf = buffer.release();
  return bytes;
}

WEFT_EXPORT void ibv_free_buf(ibv_buf* buf) {
  const std::unique_ptr<ibv_buf> owned(buf);
  if (owned) std::free(owned->bytes.data());
}

WEFT_EXPORT int ibv_export_buf_dmabuf_fd(ibv_buf* /*buf*/) {
  return minus_one_or_zero(fail(ENODATA));  // it is ordinary memory
}

}  // namespace weft::abi
