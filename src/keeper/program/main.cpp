// weft-keeper EDITION LINE LEDGER SOCKET DOOR THREADS INDEX SLOT...
// Only Weft's library starts it. The five after the edition are descriptors.
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "keeper/watch.hpp"

namespace weft::keeper {
namespace {

constexpr std::size_t descriptor_count = 5;

/// The rest are the program's, and somebody may be waiting for the end of a pipe among them.
void close_all_but(std::vector<int> kept) {
  std::sort(kept.begin(), kept.end());
  bool done = true;
  unsigned first = 0;
  for (const int number : kept) {
    if (number > static_cast<int>(first))
      done &= syscall(SYS_close_range, first, number - 1, 0) == 0;
    first = number + 1;
  }
  if (syscall(SYS_close_range, first, UINT_MAX, 0) == 0 && done) return;
  std::vector<int> open;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    open.push_back(std::atoi(entry.path().filename().c_str()));
  for (long number = 0; error && number < sysconf(_SC_OPEN_MAX); ++number) open.push_back(number);
  for (const int number : open) {
    if (!std::binary_search(kept.begin(), kept.end(), number)) close(number);
  }
}

/// It needs no privilege, and must neither hold a mount busy nor wait for the program's core.
void let_go() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const std::array<__user_cap_data_struct, 2> none{};
  syscall(SYS_capset, &header, none.data());
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  std::ignore = chdir("/");
  cpu_set_t everywhere;
  std::memset(&everywhere, 0xFF, sizeof everywhere);
  sched_setaffinity(0, sizeof everywhere, &everywhere);
}

Status keep(const std::vector<int>& numbers) {
  close_all_but({numbers.begin(), numbers.begin() + descriptor_count});
  let_go();
  WEFT_TRY(line, Descriptor::adopt(numbers[0]));
  WEFT_TRY(memfd, Descriptor::adopt(numbers[1]));
  WEFT_TRY(ledger, Mapping::of_shared(memfd, sizeof(Ledger)));
  WEFT_TRY(socket, Descriptor::adopt(numbers[2]));
  WEFT_TRY(door, Descriptor::adopt(numbers[3]));
  Charge charge{std::move(line), std::move(ledger), {std::move(socket), std::move(door)}};
  if (Result<Descriptor> threads = Descriptor::adopt(numbers[4]))
    charge.threads = std::move(*threads);
  charge.port.seat.index = numbers[descriptor_count];
  for (const int slot : std::span(numbers).subspan(descriptor_count + 1))
    charge.port.seat.slots.push_back(static_cast<wire::Slot>(slot));
  return Watch(std::move(charge)).run();
}

}  // namespace
}  // namespace weft::keeper

int main(int count, char** words) {
  using namespace weft::keeper;
  std::vector<int> numbers;
  for (int index = 2; index < count; ++index) numbers.push_back(std::atoi(words[index]));
  if (numbers.size() < descriptor_count + 2 || std::strcmp(words[1], Ledger::edition) != 0) {
    std::fputs("weft-keeper is started by the Weft library of its own version\n", stderr);
    return 2;
  }
  // LeakSanitizer's check at exit would keep it for longer than its program waits.
  _exit(keep(numbers) ? 0 : 1);
}
