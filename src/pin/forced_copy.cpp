#include "pin/forced_copy.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>
#include <utility>

#include "base/descriptor.hpp"
#include "base/segments.hpp"
#include "pin/own_pages.hpp"

namespace weft::pin {
namespace {

/// This file reaches private pages whatever their protection, and stores a page at a time, in
/// order.
bool through_own_file(long call, const std::byte* address, const std::byte* buffer,
                      std::size_t length) {
  const Result<Descriptor> memory = Descriptor::adopt(
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC)));
  return memory && std::cmp_equal(syscall(call, memory->number(), buffer, length, address), length);
}

/// Gives `copy` each part of a range of shared pages, under a mapping with `protection`.
template <class Copy>
bool through_aliases(const std::byte* address, std::size_t length, int protection, Copy copy) {
  const Span whole = Span::of(address, length);
  for (std::uintptr_t at = whole.start; at < whole.end; at = page_above(at + 1)) {
    const std::optional<Span> alias = alias_page(page_below(at));
    if (!alias) return false;
    const bool done = protect_pages(*alias, protection) &&
                      copy(static_cast<std::byte*>(alias->data()) + (at - page_below(at)),
                           at - whole.start, std::min(page_above(at + 1), whole.end) - at);
    unmap_pages(*alias);
    if (!done) return false;
  }
  return true;
}

}  // namespace

bool read_by_force(std::byte* to, const std::byte* address, std::size_t length) {
  return file_memory->read(to, address, length) ||
         through_own_file(SYS_pread64, address, to, length) ||
         through_aliases(address, length, PROT_READ,
                         [to](const std::byte* alias, std::size_t offset, std::size_t count) {
                           return file_memory->read(to + offset, alias, count);
                         });
}

bool write_by_force(std::byte* address, const std::byte* from, std::size_t length) {
  return through_own_file(SYS_pwrite64, address, from, length) ||
         through_aliases(address, length, PROT_READ | PROT_WRITE,
                         [from](std::byte* alias, std::size_t offset, std::size_t count) {
                           return file_memory->write(alias, from + offset, count);
                         });
}

std::optional<Span> copy_pages_out(Span pages) {
  const std::optional<Span> copy = map_pages(pages.length());
  if (!copy || read_by_force(static_cast<std::byte*>(copy->data()),
                             static_cast<const std::byte*>(pages.data()), pages.length())) {
    return copy;
  }
  unmap_pages(*copy);
  errno = EFAULT;
  return std::nullopt;
}

}  // namespace weft::pin
