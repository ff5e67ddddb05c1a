#include "base/descriptor.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/no_cancel.hpp"

namespace weft {
namespace {

/// Which owner has each number: 0 for none. Higher numbers go untracked.
constinit std::array<std::uint32_t, 1 << 20> serials{};
constinit std::atomic<std::uint32_t> last_serial{0};
constinit std::atomic<int> highest_number{-1};
/// A child of `vfork` shares this memory, but not the descriptors.
constinit std::atomic<pid_t> owning_process{0};

bool is_tracked(int number) { return static_cast<unsigned>(number) < serials.size(); }
std::atomic_ref<std::uint32_t> serial_of(int number) { return std::atomic_ref(serials[number]); }

bool is_marked(int number) {
  const int saved = errno;
  const bool marked = syscall(SYS_fcntl, number, F_GETSIG) == Descriptor::mark &&
                      syscall(SYS_fcntl, number, F_GETFD) == FD_CLOEXEC;
  errno = saved;
  return marked;
}

/// A daemon that has closed its standard descriptors still writes to them, or fills them later.
int above_standard(int number) {
  if (number < 0 || number > STDERR_FILENO) return number;
  const long moved = syscall(SYS_fcntl, number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int error = errno;
  syscall(SYS_close, number);
  errno = error;
  return static_cast<int>(moved);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number() < 0) return;
  const NoCancel guard;
  const int saved = errno;
  if (is_tracked(number_)) serial_of(number_) = 0;
  close(number_);
  errno = saved;
}

Result<Descriptor> Descriptor::adopt(int number, Kind kind) {
  number = above_standard(number);
  if (number < 0) return fail_with_errno();
  Descriptor owner;
  owner.number_ = number;
  if (!is_tracked(number)) return owner;
  for (int seen = highest_number;
       seen < number && !highest_number.compare_exchange_weak(seen, number);) {
  }
  if (kind == Kind::hidden) hide(number);
  if (owning_process == 0) owning_process = getpid();
  while (owner.serial_ == 0) owner.serial_ = ++last_serial;
  serial_of(number) = owner.serial_;
  return owner;
}

int Descriptor::number() const {
  const bool taken =
      is_tracked(number_) && serial_of(number_).load(std::memory_order_relaxed) != serial_;
  return taken ? -1 : number_;
}

int Descriptor::highest() { return highest_number; }

bool Descriptor::let_program_close(int number) {
  if (!is_tracked(number) || serial_of(number) == 0) return true;
  // Without the mark it is visible, or has been closed by a raw system call and is another file.
  if (owning_process == getpid() && is_marked(number)) return false;
  surrender(number);
  return true;
}

void Descriptor::surrender(int number) {
  if (is_tracked(number) && serial_of(number) != 0 && owning_process == getpid())
    serial_of(number) = 0;
}

void Descriptor::close_hidden_after_fork() {
  owning_process = 0;
  for (int number = highest_number.exchange(-1); number > STDERR_FILENO; --number) {
    if (serial_of(number) != 0) serial_of(number) = 0;
    if (is_marked(number)) close(number);
  }
}

Result<std::string> read_file(const std::string& path) {
  WEFT_TRY(file, open_to_read(path));
  return read_rest(file);
}

Result<Descriptor> open_to_read(const std::string& path) {
  const NoCancel guard;
  return Descriptor::adopt(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

Result<std::string> read_rest(const Descriptor& file) {
  const NoCancel guard;
  std::string contents;
  std::array<char, 4096> block{};
  for (;;) {
    const ssize_t count = read(file.number(), block.data(), block.size());
    if (count < 0) return fail_with_errno();
    if (count == 0) return contents;
    contents.append(block.data(), count);
  }
}

}  // namespace weft
