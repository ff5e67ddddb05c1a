#include "base/mapping.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <atomic>

#include "base/memory_map.hpp"
#include "base/raw_pages.hpp"

namespace weft {
namespace {

// Linux 5.14 has these; older C libraries do not name them.
constexpr int populate_read = 22;
constexpr int populate_write = 23;

/// Linux has the advice since 5.14, and then objects to a page that is not mapped.
bool kernel_populates_now() { return populate(nullptr, 1, false) == ENOMEM; }

bool kernel_populates() {
  // No guarded static: a fork could leave its guard taken.
  static constinit std::atomic<int> answer{-1};
  if (answer < 0) answer = kernel_populates_now() ? 1 : 0;
  return answer != 0;
}

/// Has the kernel read a word of each page, or atomically add nothing to it, where a fault is an
/// errno. Its time does not grow with the process's mappings, as reading /proc would.
Status touch_pages(std::uintptr_t start, std::uintptr_t end, bool writable) {
  constexpr std::uint32_t add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7A5);
  std::uint32_t unawaited = 0;
  for (std::uintptr_t page = start & ~(page_size() - 1); page < end; page += page_size()) {
    const long result =
        writable ? syscall(SYS_futex, &unawaited, FUTEX_WAKE_OP_PRIVATE, 0, 0L, page, add_nothing)
                 : syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unawaited, 0);
    if (result < 0 && errno != EAGAIN) return fail(EFAULT);
  }
  return {};
}

std::size_t largest_file() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

std::size_t divide_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit; }

std::size_t part_size(std::size_t size, std::size_t parts) {
  return divide_up(divide_up(size, parts), page_size()) * page_size();
}

Status map_over(std::byte* place, std::size_t size, const Descriptor& memfd) {
  if (mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memfd.number(), 0) ==
          MAP_FAILED ||
      !raw_madvise(place, size, MADV_DONTFORK)) {
    return fail_with_errno();
  }
  return {};
}

Status check_sealed(const Descriptor& memfd, std::size_t size) {
  const int seals = fcntl(memfd.number(), F_GET_SEALS);
  struct stat file {};
  struct statfs system {};
  // Huge pages are refused too: touching one raises SIGBUS when the pool is empty.
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memfd.number(), &file) != 0 ||
      std::cmp_less(file.st_size, size) || fstatfs(memfd.number(), &system) != 0 ||
      system.f_type == HUGETLBFS_MAGIC) {
    return fail(EPROTO);
  }
  return {};
}

}  // namespace

void Mapping::Unmap::operator()(std::byte* pages) const { raw_munmap(pages, size); }

Result<Mapping> Mapping::adopt(void* pages, std::size_t size) {
  if (pages == MAP_FAILED) return fail_with_errno();
  Mapping mapping;
  mapping.pages_ = {static_cast<std::byte*>(pages), Unmap{size}};
  if (!raw_madvise(pages, size, MADV_DONTFORK)) return fail_with_errno();
  return mapping;
}

Result<Mapping> Mapping::of_shared(const Descriptor& memfd, std::size_t size) {
  WEFT_CHECK(check_sealed(memfd, size));
  return adopt(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd.number(), 0), size);
}

Result<Mapping> Mapping::of_shared_parts(std::span<const Descriptor> memfds, std::size_t size) {
  if (memfds.size() == 1) return of_shared(memfds[0], size);
  const std::size_t each = part_size(size, memfds.size());
  const std::size_t whole = each * memfds.size();
  WEFT_TRY(mapping,
           adopt(mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), whole));
  for (std::size_t index = 0; index < memfds.size(); ++index) {
    WEFT_CHECK(check_sealed(memfds[index], each));
    WEFT_CHECK(map_over(mapping.data() + index * each, each, memfds[index]));
  }
  return std::move(mapping);
}

Result<Mapping> Mapping::of_shared_behind_own_page(const Descriptor& memfd, std::size_t size) {
  WEFT_CHECK(check_sealed(memfd, size));
  constexpr int rights = PROT_READ | PROT_WRITE;
  const std::size_t whole = page_size() + size;
  WEFT_TRY(mapping, adopt(mmap(nullptr, whole, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), whole));
  WEFT_CHECK(map_over(mapping.data() + page_size(), size, memfd));
  return std::move(mapping);
}

Result<Mapping> Mapping::of_own(std::size_t size) {
  return adopt(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
               size);
}

Result<Mapping> Mapping::page_at_random_address(std::uint64_t entropy) {
  // Between the sanitizers' shadow and the program's own mappings. Where the hint is out of
  // range, the kernel's own randomised choice serves.
  constexpr std::uint64_t span = std::uint64_t{1} << 45;
  void* const hint = reinterpret_cast<void*>((span + entropy % span) & ~(page_size() - 1));
  return adopt(mmap(hint, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
               page_size());
}

Result<Descriptor> make_sealed_memfd(const char* name, std::size_t size) {
  if (size > largest_file()) return fail(EFBIG);
  WEFT_TRY(memfd, Descriptor::adopt(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)));
  if (ftruncate(memfd.number(), static_cast<off_t>(size)) != 0 ||
      fcntl(memfd.number(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return fail_with_errno();
  }
  return std::move(memfd);
}

Result<std::vector<Descriptor>> make_sealed_parts(const char* name, std::size_t size) {
  const std::size_t most = std::min(largest_file(), part_size(size, 1)) / page_size() * page_size();
  if (most == 0) return fail(EFBIG);
  std::vector<Descriptor> parts(divide_up(size, most));
  for (Descriptor& part : parts) {
    WEFT_TRY(memfd, make_sealed_memfd(name, part_size(size, parts.size())));
    part = std::move(memfd);
  }
  return parts;
}

int populate(const void* start, std::size_t length, bool writable) {
  const auto first = reinterpret_cast<std::uintptr_t>(start);
  const std::uintptr_t page = first & ~(page_size() - 1);
  const int advice = writable ? populate_write : populate_read;
  return raw_madvise(reinterpret_cast<void*>(page), first - page + length, advice) ? 0 : errno;
}

Status fault_in(const void* start, std::size_t length, bool writable) {
  if (length == 0) return {};
  const auto first = reinterpret_cast<std::uintptr_t>(start);
  if (first + length < first) return fail(EFAULT);
  if (!kernel_populates()) return touch_pages(first, first + length, writable);
  // In pieces, since the call keeps other threads from mapping anything until it returns.
  constexpr std::size_t piece = 4 << 20;
  int error = 0;
  for (std::size_t done = 0; done < length && error == 0; done += piece)
    error = populate(static_cast<const std::byte*>(start) + done, std::min(piece, length - done),
                     writable);
  if (error == 0) return {};
  // EINVAL means a missing right or a device's memory, unless a filter has come since.
  if (kernel_populates_now()) return fail(EFAULT);
  return touch_pages(first, first + length, writable);
}

}  // namespace weft
