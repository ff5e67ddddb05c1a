#include "base/formats/capture_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstring>

#include "base/formats/private_file.hpp"
#include "base/no_cancel.hpp"
#include "base/no_write_signal.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

constexpr std::uint32_t section_block = 0x0A0D'0D0A;
constexpr std::uint32_t interface_block = 1;
constexpr std::uint32_t packet_block = 6;
constexpr std::uint32_t byte_order_magic = 0x1A2B'3C4D;
constexpr std::uint32_t unknown_length = UINT32_MAX;
constexpr std::uint32_t longest_frame = 1 << 18;
/// Two 16-bit fields, 1 and then 0: version 1.0, and also Ethernet with its reserved half.
constexpr std::uint32_t one_then_zero = std::endian::native == std::endian::little ? 1 : 1 << 16;

bool begins_a_section(std::string_view head) {
  std::array<std::uint32_t, 3> words{};
  if (head.size() < sizeof words) return false;
  std::memcpy(words.data(), head.data(), sizeof words);
  return words[0] == section_block && words[2] == byte_order_magic;
}

struct flock lock_on(std::uint64_t key, int type) {
  return {.l_type = static_cast<short>(type), .l_start = static_cast<off_t>(key >> 2), .l_len = 1};
}

}  // namespace

Result<CaptureFile, std::string> CaptureFile::open(const std::string& path, Opening opening) {
  const NoCancel guard;
  const auto refuse = [&](std::string_view reason) {
    return fail(text("cannot capture to '{}': {}", path, reason));
  };
  Result<Descriptor, std::string> file = open_private(path, {"pcapng", begins_a_section});
  if (!file) return refuse(file.error());
  const int number = file->number();
  if (opening == Opening::replace && flock(number, LOCK_EX | LOCK_NB) == 0 &&
      ftruncate(number, 0) != 0)
    return refuse(errno_text(errno));
  flock(number, LOCK_SH);

  CaptureFile capture;
  capture.file_ = std::move(*file);
  if (lseek(number, 0, SEEK_END) != 0) return capture;
  // Two processes may both get here. A second section is as valid as the first.
  capture.add_block(section_block,
                    {byte_order_magic, one_then_zero, unknown_length, unknown_length});
  capture.add_block(interface_block, {one_then_zero, longest_frame});
  if (const Status written = capture.flush(); !written)
    return refuse(errno_text(written.error().value));
  return capture;
}

void CaptureFile::add_block(std::uint32_t type, std::initializer_list<std::uint32_t> fields,
                            std::span<const std::byte> data, std::string_view comment) {
  const auto add_word = [&](std::uint32_t word) {
    blocks_.append(reinterpret_cast<const char*>(&word), sizeof word);
  };
  const std::size_t padding = -data.size() % 4;
  // An option is a code and a length of 16 bits each, and its value. An empty one ends them.
  const std::size_t options = comment.empty() ? 0 : 8 + comment.size() + -comment.size() % 4;
  const std::size_t size = 4 * (3 + fields.size()) + data.size() + padding + options;
  blocks_.reserve(blocks_.size() + size);
  add_word(type);
  add_word(size);
  for (const std::uint32_t field : fields) add_word(field);
  blocks_.append(reinterpret_cast<const char*>(data.data()), data.size()).append(padding, '\0');
  if (options != 0) {
    const std::array<std::uint16_t, 2> head{1, static_cast<std::uint16_t>(comment.size())};
    add_word(std::bit_cast<std::uint32_t>(head));
    blocks_.append(comment).append(options - 4 - comment.size(), '\0');
  }
  add_word(size);
}

void CaptureFile::add(std::span<const std::byte> frame, std::string_view comment) {
  using namespace std::chrono;
  const std::uint64_t now = system_clock::now().time_since_epoch() / 1us;
  const auto size = static_cast<std::uint32_t>(frame.size());
  add_block(packet_block,
            {0, static_cast<std::uint32_t>(now >> 32), static_cast<std::uint32_t>(now), size, size},
            frame, comment);
}

Status CaptureFile::flush() {
  if (blocks_.empty()) return {};
  const NoCancel guard;
  const ssize_t count = write_without_signal(file_.number(), blocks_);
  const bool whole = count == std::ssize(blocks_);
  blocks_.clear();
  if (whole) return {};
  if (count < 0) return fail_with_errno();
  // Half a block would hide whatever others manage to add.
  const off_t end = lseek(file_.number(), 0, SEEK_CUR);
  if (ftruncate(file_.number(), end - count) != 0) return fail_with_errno();
  rlimit limit{};
  const bool at_limit = getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_equal(end, limit.rlim_cur);
  return fail(at_limit ? EFBIG : ENOSPC);
}

void CaptureFile::set_mark(std::uint64_t key, bool present) const {
  struct flock lock = lock_on(key, present ? F_RDLCK : F_UNLCK);
  fcntl(file_.number(), F_OFD_SETLK, &lock);
}

bool CaptureFile::has_foreign_mark(std::uint64_t key) const {
  struct flock lock = lock_on(key, F_WRLCK);
  return fcntl(file_.number(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace weft
