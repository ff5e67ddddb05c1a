#include "support/tool.hpp"

#include <dlfcn.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <span>

#include "base/printable.hpp"
#include "support/identity.hpp"

namespace weft::tool {
namespace {

std::atomic<bool> stopping = false;
int stop_bell = -1;

void on_stop(int /*signal*/) {
  const int saved = errno;
  stopping = true;
  eventfd_write(stop_bell, 1);
  errno = saved;
}

Status prepare_process() {
  stop_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (stop_bell < 0) return fail("eventfd", errno);
  struct sigaction action {};
  action.sa_handler = on_stop;
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return {};
}

/// `weft` has cleaned the environment, but the loader also obeys /etc/ld.so.preload and its cache.
Result<void, Complaint> check_is_hardware() {
  Dl_info library{};
  if (dladdr(dlsym(RTLD_DEFAULT, weft_only_symbol), &library) == 0) return {};
  return fail(Complaint{
      std::string("--hardware needs the system's libibverbs, but the loader takes Weft's, ") +
      library.dli_fname});
}

Result<int, Complaint> start(std::span<char*> words) {
  Arguments arguments;
  auto word = words.begin();
  for (; word != words.end(); ++word) {
    const std::string_view option = *word;
    const std::size_t equals = option.find('=');
    if (!option.starts_with("--") || equals == std::string_view::npos) break;
    arguments.options.emplace(option.substr(2, equals - 2), option.substr(equals + 1));
  }
  if (word == words.end() || std::string_view(*word) != "--") {
    return bad_usage("this program is started by the weft command; see weft --help");
  }
  arguments.operands.assign(word + 1, words.end());
  if (arguments.flag("hardware")) WEFT_CHECK(check_is_hardware());
  WEFT_CHECK(explain("cannot start", prepare_process()));
  return run(arguments);
}

}  // namespace

std::optional<std::string> Arguments::text(std::string_view name) const {
  const auto found = options.find(name);
  return found == options.end() ? std::nullopt : std::optional(found->second);
}

Result<std::uint64_t, Complaint> Arguments::number(std::string_view name, std::uint64_t fallback,
                                                   std::uint64_t least, std::uint64_t most) const {
  const std::optional<std::string> given = text(name);
  if (!given) return fallback;
  std::string_view digits = *given;
  const std::size_t suffix =
      digits.empty() ? std::string_view::npos : std::string_view("KkMmGg").find(digits.back());
  const std::size_t shift = suffix == std::string_view::npos ? 0 : 10 * (suffix / 2 + 1);
  if (shift != 0) digits.remove_suffix(1);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc() && end == digits.end() && value <= most >> shift &&
      value << shift >= least) {
    return value << shift;
  }
  return bad_usage("--" + std::string(name) + " takes a number from " + std::to_string(least) +
                   " to " + std::to_string(most) + ", not '" + *given + "'");
}

Result<Address, Complaint> parse_address(std::string_view text, std::uint16_t default_port) {
  const Result<Address> address = Address::parse(text, default_port);
  if (address) return *address;
  return bad_usage("'" + std::string(text) + "' is not an address: " + address.error().detail);
}

void say(std::string_view line) { std::puts(printable(line).c_str()); }

void log(std::string_view message) {
  std::fprintf(stderr, "weft: %s\n", printable(message).c_str());
}

bool stop_requested() { return stopping.load(std::memory_order_relaxed); }
int stop_descriptor() { return stop_bell; }

}  // namespace weft::tool

int main(int count, char** words) {
  try {
    const auto status = weft::tool::start({words + std::min(count, 1), words + count});
    if (status) return *status;
    weft::tool::log(status.error().message);
    return status.error().status;
  } catch (const std::exception& error) {
    weft::tool::log(error.what());
    return 1;
  }
}
