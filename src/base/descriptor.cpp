#include "base/descriptor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "base/no_cancel.hpp"

namespace weft {
namespace {

// Never destroyed: the progress thread runs on while the process exits.
std::vector<bool>& closed_on_fork() {
  static auto* const numbers = new std::vector<bool>;
  return *numbers;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  const NoCancel guard;
  const int saved = errno;
  if (std::cmp_less(number_, closed_on_fork().size())) closed_on_fork()[number_] = false;
  close(number_);
  errno = saved;
}

Result<Descriptor> Descriptor::adopt(int number, OnFork on_fork) {
  if (number < 0) return fail_with_errno();
  Descriptor owner;
  owner.number_ = number;
  std::vector<bool>& numbers = closed_on_fork();
  if (std::cmp_greater_equal(number, numbers.size())) numbers.resize(number + 1);
  numbers[number] = on_fork == OnFork::close;
  return owner;
}

void Descriptor::close_all_after_fork() {
  std::vector<bool>& numbers = closed_on_fork();
  for (std::size_t number = 0; number < numbers.size(); ++number) {
    if (numbers[number]) close(static_cast<int>(number));
  }
  numbers.clear();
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
