// Preloaded, this names each munmap and madvise that Weft's thread makes through the C library.
// A registration cache may be overwriting those functions at that moment.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string_view>

namespace {

void note(const char* call) {
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  if (std::string_view(thread.data()).starts_with("weft"))
    dprintf(STDERR_FILENO, "%s called %s\n", thread.data(), call);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int munmap(void* pages, std::size_t size) {
  note("munmap");
  return static_cast<int>(syscall(SYS_munmap, pages, size));
}

extern "C" __attribute__((visibility("default"))) int madvise(void* pages, std::size_t size,
                                                              int advice) {
  note("madvise");
  return static_cast<int>(syscall(SYS_madvise, pages, size, advice));
}
