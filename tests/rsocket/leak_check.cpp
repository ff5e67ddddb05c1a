// LeakSanitizer leaves forked children alone. What the parent's other threads held at the fork
// would pass for leaks, since their stacks are gone.
#include <unistd.h>

namespace {

const pid_t first_process = getpid();

}  // namespace

[[gnu::visibility("default")]] int skips_leak_check() __asm__("__lsan_is_turned_off");
int skips_leak_check() { return getpid() != first_process ? 1 : 0; }
