// File descriptors that Weft owns.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>

#include "base/result.hpp"

namespace weft {

class Descriptor {
 public:
  enum class Kind {
    hidden,   // a forked child that kept it would hide its parent's death, or hold its names
    visible,  // the program knows of it, and may close it
  };

  /// A fork takes no lock, and copies the descriptors some time before the memory. So a hidden
  /// descriptor bears a mark in the kernel: this as its I/O signal, which is never asked for. The C
  /// library keeps the number to itself, so no program can have chosen it.
  static constexpr int mark = 33;

  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), serial_(other.serial_) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    std::swap(serial_, other.serial_);
    return *this;
  }
  ~Descriptor();

  /// Takes the return value of a call that makes a descriptor; a negative one gives errno.
  static Result<Descriptor> adopt(int number, Kind kind = Kind::hidden);

  /// Makes a visible one hidden.
  static void hide(int number) { syscall(SYS_fcntl, number, F_SETSIG, mark); }

  /// It is -1 once the program has taken the number, so that its file is never touched.
  int number() const;
  explicit operator bool() const { return number_ >= 0; }

  // These need no lock, and do not allocate.
  static int highest();
  /// False for a hidden descriptor. A visible one is surrendered.
  static bool let_program_close(int number);
  static void surrender(int number);
  /// For a forked child, which then abandons the owners without destroying them.
  static void close_hidden_after_fork();

 private:
  int number_ = -1;
  std::uint32_t serial_ = 0;
};

/// Hidden descriptors for librdmacm, since libibverbs keeps the record of them all.
struct DescriptorCalls {
  /// Gives null and errno on failure.
  Descriptor* (*adopt)(int number);
  int (*number)(const Descriptor& descriptor);
  void (*close)(Descriptor* descriptor);
};
extern "C" [[gnu::visibility("default")]] const DescriptorCalls weft_descriptor_calls;

/// The whole of a file under /proc or /sys.
Result<std::string> read_file(const std::string& path);
Result<Descriptor> open_to_read(const std::string& path);
Result<std::string> read_rest(const Descriptor& file);

}  // namespace weft
