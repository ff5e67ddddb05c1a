// Preloaded into a uDAPL program, this makes its connect wait until standard input is closed.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>

extern "C" __attribute__((visibility("default"))) std::uint32_t dat_ep_connect(
    void* endpoint, void* address, std::uint64_t qualifier, std::uint32_t timeout, int data_size,
    void* data, int quality, int flags) {
  char ignored = 0;
  while (read(STDIN_FILENO, &ignored, 1) > 0) {
  }
  return reinterpret_cast<decltype(&dat_ep_connect)>(dlsym(RTLD_NEXT, "dat_ep_connect"))(
      endpoint, address, qualifier, timeout, data_size, data, quality, flags);
}
