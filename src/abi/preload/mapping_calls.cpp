// The calls that unmap, replace, move or protect pages. Each is always handed on, since a
// registration cache may be listening behind it.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <bit>
#include <cstdarg>

#include "abi/preload/mappings.hpp"
#include "abi/preload/next.hpp"
#include "base/newer_linux.hpp"
#include "base/raw_pages.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier): the loader's name

namespace weft::preload {
namespace {

using pin::Span;

// Older C libraries do not name these.
constexpr int advice_dontneed_locked = 24;
constexpr int advice_populate_write = 23;
constexpr int advice_guard_install = 102;

/// Where the address space ends, for a program that has asked for nothing above its stack.
std::uintptr_t top_of_memory() {
  return std::bit_ceil(reinterpret_cast<std::uintptr_t>(__libc_stack_end));
}

/// Empty where the kernel will refuse the address.
Span pages_up_to_top(const void* address, std::size_t length) {
  Span span = Span::of(address, length);
  if (span.start != pin::page_below(span.start) || span.empty()) return {};
  if (span.start < top_of_memory()) span.end = std::min(span.end, top_of_memory());
  return pin::pages_of(span);
}

/// Empty where it will refuse the length, too.
Span pages_at(const void* address, std::size_t length) {
  const Span pages = pages_up_to_top(address, length);
  return pages.length() < length ? Span{} : pages;
}

// Raw calls, since a sanitizer may be setting itself up around this one.
bool can_shrink(int file) {
  const int saved = errno;
  struct stat status {};
  const long seals = syscall(SYS_fcntl, file, F_GET_SEALS);
  const bool can = syscall(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode) &&
                   (seals < 0 || (seals & F_SEAL_SHRINK) == 0);
  errno = saved;
  return can;
}

void forget_mappings(Span pages) {
  files.forget(pages);
  segments.forget(pages);
}

template <class Map>
void* map_with(Map& next, void* address, std::size_t length, int protection, int flags, int file,
               off_t offset) {
  const bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
  void* result = MAP_FAILED;
  if (replacing(replaces ? pages_at(address, length) : Span{}, Loss::mapping, [&] {
        return (result = next(address, length, protection, flags, file, offset)) != MAP_FAILED;
      })) {
    forget_mappings(pages_at(result, length));
    if ((flags & MAP_ANONYMOUS) == 0 && can_shrink(file)) files.add(pages_at(result, length));
  }
  return result;
}

/// `reach` is what plain copies can count on afterwards.
template <class Call>
int protecting(Span pages, int reach, Call call) {
  if (!is_pinned(pages)) return call();
  int result = -1;
  auto forward = [&] { return (result = call()) == 0 ? pages.start : Forward::failed; };
  watcher()->protect(pages, reach, Forward(forward));
  return result;
}

/// A pinned page is never reclaimed, and writing to one takes the advice back.
void keep_lazily_freed(Span pages) {
  for (std::uintptr_t page = pages.start; page < pages.end; page = pin::page_above(page + 1)) {
    if (is_pinned({page, page + 1}))
      raw_madvise(reinterpret_cast<void*>(page), 1, advice_populate_write);
  }
}

/// The kernel punches one mapping after another, and a failure leaves the earlier ones punched. So
/// each gets a call of its own, which either works or changes nothing.
template <class Advise>
int punch_holes(Span pages, Advise& next) {
  bool has_gaps = false;
  for (Span rest = pages; !rest.empty();) {
    const Span part{rest.start, watcher()->end_of_first_mapping(rest)};
    const auto punch = [&] {
      if (next(part.data(), part.length(), MADV_REMOVE) == 0) return true;
      has_gaps |= errno == ENOMEM;
      return errno == ENOMEM;
    };
    if (!replacing(part, Loss::hole, punch)) return -1;
    rest.start = part.end;
  }
  if (has_gaps) errno = ENOMEM;
  return has_gaps ? -1 : 0;
}

Span above_break(const void* new_break, const void* old_break) {
  return {pin::page_above(reinterpret_cast<std::uintptr_t>(new_break)),
          pin::page_above(reinterpret_cast<std::uintptr_t>(old_break))};
}

}  // namespace

WEFT_HOOK(void*, mmap, void* address, std::size_t length, int protection, int flags, int file,
          off_t offset) {
  return map_with(next_mmap, address, length, protection, flags, file, offset);
}

WEFT_HOOK(void*, mmap64, void* address, std::size_t length, int protection, int flags, int file,
          off_t offset) {
  return map_with(next_mmap64, address, length, protection, flags, file, offset);
}

WEFT_HOOK(int, munmap, void* address, std::size_t length) {
  const Span pages = pages_at(address, length);
  // First, because afterwards another thread may have mapped a file here.
  forget_mappings(pages);
  return replacing(pages, Loss::mapping, [&] { return next_munmap(address, length) == 0; }) ? 0
                                                                                            : -1;
}

WEFT_HOOK(void*, mremap, void* address, std::size_t old_length, std::size_t length, int flags,
          ...) {
  std::va_list rest;
  va_start(rest, flags);
  void* const target =
      (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);

  const Span before = pages_at(address, old_length);
  const Span kept = pages_at(address, std::min(old_length, length));
  const Span replaced = (flags & MREMAP_FIXED) != 0 ? pages_at(target, length) : Span{};
  const bool in_file = files.overlaps(Span::of(address, 1));
  const bool is_segment = segments.overlaps(Span::of(address, 1));
  void* result = MAP_FAILED;
  auto forward = [&] {
    result = next_mremap(address, old_length, length, flags, target);
    return reinterpret_cast<std::uintptr_t>(result);
  };
  const auto try_to_move = [&] {
    if (!is_pinned(kept)) return forward() != Forward::failed;
    watcher()->move(kept, Forward(forward));
    return result != MAP_FAILED;
  };
  // The kernel gives EFAULT for pages of more than one mapping.
  const auto move = [&] {
    return try_to_move() ||
           (errno == EFAULT && watcher() != nullptr && watcher()->rejoin(kept) && try_to_move());
  };
  const Span cut_off = kept.empty() ? Span{} : Span{kept.end, before.end};
  // As in munmap.
  const Span vacated = (flags & MREMAP_DONTUNMAP) == 0 ? before : Span{};
  if (in_file) files.forget(vacated);
  if (is_segment) segments.forget(vacated);
  // The target comes last, since it can be a hole in which the pages that are cut off find room.
  const bool worked =
      replacing(cut_off, Loss::mapping, [&] { return replacing(replaced, Loss::mapping, move); });
  const Span after = worked ? pages_at(result, length) : vacated;
  if (worked) forget_mappings(after);
  if (in_file) files.add(after);
  if (is_segment) segments.add(after);
  return result;
}

WEFT_HOOK(int, madvise, void* address, std::size_t length, int advice) {
  const Span pages = pages_at(address, length);
  int result = -1;
  // The advice is taken wherever the range is mapped, even if it has holes.
  const auto call = [&] {
    return (result = next_madvise(address, length, advice)) == 0 || errno == ENOMEM;
  };
  if ((advice == MADV_FREE || advice == MADV_WIPEONFORK) && is_pinned(pages))
    watcher()->make_private(pages);
  if (advice == MADV_DONTNEED || advice == advice_dontneed_locked) {
    replacing(pages, Loss::private_pages, call);
  } else if (advice == advice_guard_install) {
    replacing(pages, Loss::mapping, call);
  } else if (advice == MADV_REMOVE && is_pinned(pages)) {
    return punch_holes(pages, next_madvise);
  } else if (call() && advice == MADV_FREE && is_pinned(pages)) {
    const int saved = errno;
    keep_lazily_freed(pages);
    errno = saved;
  }
  return result;
}

WEFT_HOOK(int, mprotect, void* address, std::size_t length, int protection) {
  return protecting(pages_up_to_top(address, length), protection,
                    [&] { return next_mprotect(address, length, protection); });
}

WEFT_HOOK(int, pkey_mprotect, void* address, std::size_t length, int protection, int key) {
  // What a key allows differs from thread to thread, and changes without a call.
  return protecting(pages_up_to_top(address, length), key > 0 ? PROT_NONE : protection,
                    [&] { return next_pkey_mprotect(address, length, protection, key); });
}

WEFT_HOOK(void*, shmat, int segment, const void* address, int flags) {
  const int saved = errno;
  shmid_ds status{};
  shmctl(segment, IPC_STAT, &status);
  errno = saved;
  const auto wanted = reinterpret_cast<std::uintptr_t>(address);
  const auto* const start =
      reinterpret_cast<const void*>((flags & SHM_RND) != 0 ? wanted - wanted % SHMLBA : wanted);
  void* result = MAP_FAILED;
  if (replacing((flags & SHM_REMAP) != 0 ? pages_at(start, status.shm_segsz) : Span{},
                Loss::mapping,
                [&] { return (result = next_shmat(segment, address, flags)) != MAP_FAILED; })) {
    forget_mappings(pages_at(result, status.shm_segsz));
    segments.add(pages_at(result, status.shm_segsz));
  }
  return result;
}

WEFT_HOOK(int, shmdt, const void* address) {
  const Span pages = segments.starting_at(reinterpret_cast<std::uintptr_t>(address));
  segments.forget(pages);
  // Whatever has been mapped over a part of the segment stays.
  return replacing(pages, Loss::shared_pages, [&] { return next_shmdt(address) == 0; }) ? 0 : -1;
}

WEFT_HOOK(void*, sbrk, std::intptr_t change) {
  if (change >= 0) return next_sbrk(change);
  const auto* const old_break = static_cast<const char*>(next_sbrk(0));
  void* result = MAP_FAILED;
  replacing(above_break(old_break + change, old_break), Loss::mapping,
            [&] { return (result = next_sbrk(change)) != MAP_FAILED; });
  return result;
}

WEFT_HOOK(int, brk, void* new_break) {
  int result = -1;
  // The kernel ignores a break that is too low, and the C library calls that a success.
  replacing(above_break(new_break, next_sbrk(0)), Loss::mapping,
            [&] { return (result = next_brk(new_break)) == 0 && next_sbrk(0) == new_break; });
  return result;
}

}  // namespace weft::preload
