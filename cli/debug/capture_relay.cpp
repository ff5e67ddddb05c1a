#include "debug/capture_relay.hpp"

#include <poll.h>
#include <sys/stat.h>

#include <array>

#include "base/formats/capture_file.hpp"
#include "base/no_write_signal.hpp"
#include "base/text.hpp"
#include "subcommand.hpp"

namespace weft::cli {

bool CaptureRelay::is_needed_for(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
}

Result<CaptureRelay, std::string> CaptureRelay::open(const std::string& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && status.st_uid != geteuid())
    return fail(text("cannot capture to '{}': it is another user's FIFO", path));
  CaptureRelay relay;
  Result<Descriptor> fifo =
      Descriptor::adopt(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!fifo && fifo.error().value == ENXIO) {
    complain(text("waiting for a reader, such as: wireshark -k -i {}", path));
    fifo = Descriptor::adopt(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  }
  if (!fifo) return fail(text("cannot capture to '{}': {}", path, errno_text(fifo.error().value)));
  relay.fifo_ = std::move(*fifo);
  fcntl(relay.fifo_.number(), F_SETFL, O_NONBLOCK);

  WEFT_TRY(folder, RunFolder::create());
  const std::string& spool = folder->secret_path();
  WEFT_CHECK(CaptureFile::open(spool, CaptureFile::Opening::replace));
  Result<Descriptor> file = Descriptor::adopt(::open(spool.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) return folder->refuse(file.error().value);
  setenv("WEFT_CAPTURE", spool.c_str(), 1);
  relay.file_ = std::move(*file);
  relay.folder_ = std::move(folder);
  return relay;
}

void CaptureRelay::pump() {
  std::array<char, 65536> block;
  const off_t before = passed_;
  // Signals wait meanwhile, so it does not keep up with a flood.
  for (int round = 0; round < 1024; ++round) {
    const ssize_t count = pread(file_.number(), block.data(), block.size(), passed_);
    if (count <= 0) break;
    const ssize_t written =
        fifo_
            ? write_without_signal(fifo_.number(), {block.data(), static_cast<std::size_t>(count)})
            : count;
    if (written < 0 && errno == EAGAIN) break;
    if (written < 0) fifo_ = {};
    passed_ += std::max<ssize_t>(written, 0);
  }
  // Those who open it later look at its beginning.
  constexpr off_t kept = 4096;
  if (passed_ != before && passed_ > kept)
    fallocate(file_.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kept, passed_ - kept);
}

void CaptureRelay::finish() {
  constexpr int patience_ms = 10'000;
  const off_t end = lseek(file_.number(), 0, SEEK_END);
  for (pump(); fifo_ && passed_ < end; pump()) {
    pollfd room{.fd = fifo_.number(), .events = POLLOUT};
    if (poll(&room, 1, patience_ms) != 1)
      return complain("the capture's reader has stopped, and misses its end");
  }
}

}  // namespace weft::cli
