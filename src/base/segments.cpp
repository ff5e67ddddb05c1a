#include "base/segments.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>

#include "base/mapping.hpp"
#include "base/memory_map.hpp"
#include "base/no_cancel.hpp"
#include "base/threads.hpp"

namespace weft {
namespace {

// For filters that forbid process_vm_readv: a pipe reports a bad address just as well.
bool copy_through_pipe(std::byte* to, const std::byte* from, std::size_t length) {
  const NoCancel guard;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  constexpr std::size_t piece = 65536;
  while (length > 0) {
    // A raw call, since a sanitizer would object to the parts of a page that lie outside a block.
    const ssize_t count = syscall(SYS_write, ends[1], from, std::min(length, piece));
    if (count <= 0 || read(ends[0], to, count) != count) break;
    to += count;
    from += count;
    length -= count;
  }
  close(ends[0]);
  close(ends[1]);
  return length == 0;
}

/// The kernel pauses at each page of one side, and so could tear a word on the other.
enum class Paged { source, destination };

bool copy_by_kernel(std::byte* to, const std::byte* from, std::size_t length, Paged paged) {
  if (length == 0) return true;
  const iovec destination{to, length};
  const iovec source{const_cast<std::byte*>(from), length};
  const ssize_t count = paged == Paged::source
                            ? process_vm_readv(thread_id(), &destination, 1, &source, 1, 0)
                            : process_vm_writev(thread_id(), &source, 1, &destination, 1, 0);
  if (count >= 0 || errno == EFAULT) return count == static_cast<ssize_t>(length);
  return copy_through_pipe(to, from, length);
}

bool store_by_kernel(std::byte* to, const std::byte* from, std::size_t length) {
  if (!kernel_cuts_by_source || offset_in_word(from) == 0)
    return copy_by_kernel(to, from, length, Paged::destination);
  alignas(word_size) std::array<std::byte, 4096> aligned;
  for (std::size_t done = 0; done < length; done += aligned.size()) {
    const std::size_t count = std::min(aligned.size(), length - done);
    std::memcpy(aligned.data(), from + done, count);
    if (!copy_by_kernel(to + done, aligned.data(), count, Paged::destination)) return false;
  }
  return true;
}

/// A page fault on the source would stop the kernel in the middle of a word of the destination.
void fault_in_source(const std::byte* to, const std::byte* from, std::size_t length) {
  if (offset_in_word(to) == offset_in_word(from) || length == 0) return;
  const auto* const bytes = reinterpret_cast<const volatile char*>(from);
  for (std::size_t at = 0; at < length; at += page_size()) (void)bytes[at];
  (void)bytes[length - 1];
}

class NoMemory final : public Backing {
 public:
  constexpr NoMemory() : Backing(Reach::nobody) {}
  bool read(std::byte* to, const std::byte* /*address*/, std::size_t length) const override {
    std::memset(to, 0, length);
    return true;
  }
  bool write(std::byte* /*address*/, const std::byte* /*from*/,
             std::size_t /*length*/) const override {
    return true;
  }
};

class KernelCopied final : public Backing {
 public:
  using Backing::Backing;

  bool read(std::byte* to, const std::byte* address, std::size_t length) const override {
    // Whole words need only one call, since nothing depends on which is read last.
    if (offset_in_word(address) == 0 && length % word_size == 0)
      return guarded_copy(to, address, length);
    return in_parts(address, length, [&](std::size_t offset, std::size_t count) {
      if (!is_for_processor(address + offset, count, false))
        return guarded_copy(to + offset, address + offset, count);
      load_in_order(to + offset, address + offset, count);
      return true;
    });
  }
  bool write(std::byte* address, const std::byte* from, std::size_t length) const override {
    fault_in_source(address, from, length);
    return in_parts(address, length, [&](std::size_t offset, std::size_t count) {
      if (!is_for_processor(address + offset, count, true))
        return store_by_kernel(address + offset, from + offset, count);
      store_in_order(address + offset, from + offset, count);
      return true;
    });
  }
  // Other processes may share the word, and no system call changes one atomically.
  std::byte* locate_word(std::byte* address) const override {
    return populate(address, word_size, true) == 0 ? address : nullptr;
  }

 private:
  /// The bytes before the first whole word, the words but the last, and the last word.
  template <class Copy>
  static bool in_parts(const std::byte* address, std::size_t length, Copy copy) {
    const std::size_t head = std::min(length, (word_size - offset_in_word(address)) % word_size);
    const std::size_t body = length == head ? 0 : (length - head - 1) / word_size * word_size;
    return copy(0, head) && copy(head, body) && copy(head + body, length - head - body);
  }
  static bool is_for_processor(const std::byte* address, std::size_t length, bool writing) {
    return length != 0 && !kernel_keeps_words(reinterpret_cast<std::uintptr_t>(address), length) &&
           populate(address, length, writing) == 0;
  }
};

constinit const NoMemory nothing;
constinit const KernelCopied on_demand(Backing::Reach::this_process);
constinit const KernelCopied in_file(Backing::Reach::peers);

}  // namespace

constinit const Backing* const no_memory = &nothing;
constinit const Backing* const on_demand_memory = &on_demand;
constinit const Backing* const file_memory = &in_file;

bool guarded_copy(std::byte* to, const std::byte* from, std::size_t length) {
  return copy_by_kernel(to, from, length, Paged::source);
}

}  // namespace weft
