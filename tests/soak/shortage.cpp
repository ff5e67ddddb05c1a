#include "shortage.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <climits>
#include <cstring>
#include <span>

#include "harness/buffer.hpp"
#include "rounds.hpp"

namespace suite {
namespace {

// The sanitizers call malloc before they are ready to watch it, so this state is plain and is
// reached through builtins.
struct Code {
  std::uintptr_t start, size;
};
Code short_code[8];
std::size_t short_code_count = 0;
unsigned allocation_count = 0;
unsigned first_refused = 0;
unsigned last_refused = 0;

Shortage planned;
unsigned step_count = 0;
rlimit usual_limit{};
bool limit_may_be_low = false;

UNWATCHED bool refuses(const void* caller) {
  bool concerned = false;
  for (std::size_t i = __atomic_load_n(&short_code_count, __ATOMIC_ACQUIRE); i-- > 0;)
    concerned |=
        reinterpret_cast<std::uintptr_t>(caller) - short_code[i].start < short_code[i].size;
  if (!concerned) return false;
  const unsigned number = __atomic_add_fetch(&allocation_count, 1, __ATOMIC_RELAXED);
  if (number < first_refused || number > __atomic_load_n(&last_refused, __ATOMIC_RELAXED))
    return false;
  errno = ENOMEM;
  return true;
}

/// The C library and the loader allocate for the adapter too, but also for the sanitizers.
int note_short_code(dl_phdr_info* module, std::size_t /*size*/, void* /*unused*/) {
  const auto is = [&](const char* name) { return std::strstr(module->dlpi_name, name) != nullptr; };
  if (!is("/libibverbs.") && !is("/librdmacm.") && (is_sanitized || !(is("/libc.") || is("/ld-"))))
    return 0;
  for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    short_code[short_code_count] = {module->dlpi_addr + segment.p_vaddr, segment.p_memsz};
    __atomic_add_fetch(&short_code_count, 1, __ATOMIC_RELEASE);
  }
  return 0;
}

void lower_limit(unsigned spare) {
  rlimit limit = usual_limit;
  for (limit.rlim_cur = 0;; ++limit.rlim_cur) {
    if (syscall(SYS_fcntl, limit.rlim_cur, F_GETFD) < 0 && spare-- == 0) break;
  }
  ok(setrlimit(RLIMIT_NOFILE, &limit));
}

}  // namespace

std::string Shortage::describe() const {
  const std::string from = std::to_string(start);
  if (kind == none) return "no shortage";
  if (kind == descriptors) return std::to_string(spare) + " descriptors to spare at step " + from;
  return (kind == one_allocation ? "no memory for allocation " : "no memory from allocation ") +
         from;
}

void plan_shortage(const Shortage& shortage) {
  planned = shortage;
  ok(getrlimit(RLIMIT_NOFILE, &usual_limit));
  limit_may_be_low = shortage.kind == Shortage::descriptors;
  first_refused = shortage.start;
  if (shortage.kind == Shortage::one_allocation) last_refused = shortage.start;
  if (shortage.kind == Shortage::all_memory) last_refused = UINT_MAX;
  dl_iterate_phdr(note_short_code, nullptr);
}

void count_step() {
  if (++step_count == planned.start && planned.kind == Shortage::descriptors)
    lower_limit(planned.spare);
}

bool shortage_has_begun() {
  if (planned.kind == Shortage::none) return false;
  return (planned.kind == Shortage::descriptors ? step_count : allocations_made()) >= planned.start;
}

void end_shortage() {
  planned = {};
  __atomic_store_n(&last_refused, 0, __ATOMIC_RELAXED);
  if (limit_may_be_low) ok(setrlimit(RLIMIT_NOFILE, &usual_limit));
}

unsigned allocations_made() { return __atomic_load_n(&allocation_count, __ATOMIC_RELAXED); }
unsigned steps_taken() { return step_count; }

}  // namespace suite

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNDERLYING(name) __interceptor_##name
#else
#define UNDERLYING(name) __libc_##name
#endif
#define STAND_IN extern "C" __attribute__((visibility("default"))) UNWATCHED

extern "C" {
void* UNDERLYING(malloc)(std::size_t size);
void* UNDERLYING(calloc)(std::size_t count, std::size_t size);
void* UNDERLYING(memalign)(std::size_t alignment, std::size_t size);
}

STAND_IN void* malloc(std::size_t size) noexcept {
  return suite::refuses(__builtin_return_address(0)) ? nullptr : UNDERLYING(malloc)(size);
}

STAND_IN void* calloc(std::size_t count, std::size_t size) noexcept {
  return suite::refuses(__builtin_return_address(0)) ? nullptr : UNDERLYING(calloc)(count, size);
}

STAND_IN void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  if (suite::refuses(__builtin_return_address(0))) return nullptr;
  return UNDERLYING(memalign)(alignment, size);
}

STAND_IN void* mmap(void* at, std::size_t size, int rights, int flags, int file,
                    off_t offset) noexcept {
  if (suite::refuses(__builtin_return_address(0))) return MAP_FAILED;
  return mmap64(at, size, rights, flags, file, offset);
}

#ifdef __SANITIZE_ADDRESS__
/// UBSan needs a pipe to look at a virtual table, and without one calls every object invalid.
STAND_IN void __ubsan_handle_dynamic_type_cache_miss_abort(void* site, void* object, void* hash) {
  if (suite::limit_may_be_low) return;
  using Handler = decltype(&__ubsan_handle_dynamic_type_cache_miss_abort);
  reinterpret_cast<Handler>(dlsym(RTLD_NEXT, __func__))(site, object, hash);
}
#endif
