#include "lab/labels.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "base/no_write_signal.hpp"
#include "base/text.hpp"
#include "lab/folder.hpp"

namespace weft::cli::lab {
namespace {

/// A longer line is broken.
constexpr std::size_t longest_line = 1 << 16;

std::string pipe_of(unsigned host, int stream) { return path_of(host, std::to_string(stream)); }

Outcome redirect(int number, const std::string& path) {
  const int pipe = open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  WEFT_CHECK(require(pipe < 0 ? pipe : dup2(pipe, number), "label the output"));
  fcntl(number, F_SETFL, 0);
  close(pipe);
  return {};
}

}  // namespace

Outcome Labeller::add_host(unsigned host) {
  for (const int out : {STDOUT_FILENO, STDERR_FILENO}) {
    const std::string path = pipe_of(host, out);
    WEFT_CHECK(require(mkfifo(path.c_str(), 0600), "make a pipe"));
    // Being a writer too, it never sees the pipe end between two programs.
    Result<Descriptor> pipe =
        Descriptor::adopt(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    WEFT_CHECK(require(pipe ? 0 : -1, "open a pipe"));
    streams_.push_back({std::move(*pipe), out, text("[{}] ", host_name(host))});
  }
  return {};
}

std::vector<pollfd> Labeller::watches() const {
  std::vector<pollfd> all;
  all.reserve(streams_.size() + 1);
  for (const Stream& stream : streams_) all.push_back({stream.pipe.number(), POLLIN});
  return all;
}

std::size_t Labeller::relay(std::size_t index) {
  Stream& stream = streams_[index];
  std::array<char, longest_line> block;
  const ssize_t count = read(stream.pipe.number(), block.data(), block.size());
  if (count <= 0) return 0;
  stream.unfinished.append(block.data(), count);
  write_lines(stream, false);
  if (stream.unfinished.size() >= longest_line) write_lines(stream, true);
  return count;
}

void Labeller::finish() {
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    // Programs that are still running could keep it full for ever.
    int waiting = 0;
    ioctl(streams_[index].pipe.number(), FIONREAD, &waiting);
    for (std::size_t got = 1; waiting > 0 && got != 0; waiting -= static_cast<int>(got))
      got = relay(index);
    write_lines(streams_[index], true);
  }
}

void Labeller::write_lines(Stream& stream, bool all) {
  std::string& input = stream.unfinished;
  if (all && !input.empty()) input += '\n';
  std::string output;
  std::size_t start = 0;
  for (std::size_t end = 0; (end = input.find('\n', start)) != input.npos; start = end + 1)
    output.append(stream.label).append(input, start, end + 1 - start);
  input.erase(0, start);
  for (std::string_view rest = output; !rest.empty();) {
    const ssize_t count = write_without_signal(stream.out, rest);
    pollfd writable{stream.out, POLLOUT};
    if (count >= 0) {
      rest.remove_prefix(count);
    } else if (errno != EAGAIN || poll(&writable, 1, -1) < 0) {
      // The writers then get SIGPIPE, as they would without labels.
      stream.pipe = {};
      return;
    }
  }
}

Outcome take_label(unsigned host) {
  WEFT_CHECK(redirect(STDOUT_FILENO, pipe_of(host, STDOUT_FILENO)));
  return redirect(STDERR_FILENO, pipe_of(host, STDERR_FILENO));
}

Outcome change_label(unsigned host) {
  struct stat own {};
  WEFT_CHECK(require(stat(folder, &own), "find the lab's folder"));
  for (const int number : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat now {};
    if (fstat(number, &now) != 0 || now.st_dev != own.st_dev || !S_ISFIFO(now.st_mode)) continue;
    // After 2>&1 the two are one pipe.
    const std::string name = std::filesystem::read_symlink(text("/proc/self/fd/{}", number));
    WEFT_CHECK(redirect(number, pipe_of(host, name.back() - '0')));
  }
  return {};
}

}  // namespace weft::cli::lab
