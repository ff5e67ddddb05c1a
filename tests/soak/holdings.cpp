#include "holdings.hpp"

#include <dirent.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>

namespace suite {
namespace {

std::vector<std::string> lines_with(const char* path, const std::string& part) {
  std::ifstream file(path);
  if (!file) fail(std::string("Cannot read ") + path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    if (line.find(part) != line.npos) lines.push_back(line);
  }
  return lines;
}

/// What each is open on. The name of a socket or a pipe has its inode.
using Descriptors = std::map<int, std::string>;

Descriptors open_descriptors() {
  DIR* const listing = opendir("/proc/self/fd");
  if (listing == nullptr) fail("Cannot list the descriptors");
  Descriptors open;
  while (const dirent* const entry = readdir(listing)) {
    std::array<char, 256> target{};
    if (readlinkat(dirfd(listing), entry->d_name, target.data(), target.size() - 1) > 0)
      open[std::atoi(entry->d_name)] = target.data();
  }
  closedir(listing);
  return open;
}

/// While the adapter moves its seat on the UDP port it has more than at rest, and for a moment
/// fewer. It does that under the lock that a control verb takes, and never with the same sockets
/// twice. So a listing that is the same after such a verb was not made in the middle of it.
std::optional<Descriptors> steady_descriptors() {
  Descriptors before = open_descriptors();
  ibv_free_device_list(ibv_get_device_list(nullptr));
  if (before != open_descriptors()) return std::nullopt;
  return before;
}

// Raw calls, because the adapter may close the descriptor meanwhile, and TSan would object.
bool is_weft_connection(int descriptor) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    syscall(SYS_getsockopt, descriptor, SOL_SOCKET, name, &value, &size);
    return value;
  };
  const auto has_weft_name = [&](long call) {
    sockaddr_un address{};
    socklen_t size = sizeof address;
    syscall(call, descriptor, &address, &size);
    return std::string_view(&address.sun_path[1], 4) == "weft";
  };
  if (option(SO_PROTOCOL) == IPPROTO_TCP) return true;
  return option(SO_TYPE) == SOCK_SEQPACKET && option(SO_ACCEPTCONN) == 0 &&
         (has_weft_name(SYS_getsockname) || has_weft_name(SYS_getpeername));
}

}  // namespace

std::vector<Buffer> mapped_memfds(std::string_view name) {
  std::vector<Buffer> areas;
  for (const std::string& line : lines_with("/proc/self/maps", "/memfd:" + std::string(name))) {
    std::size_t dash = 0;
    const std::uint64_t start = std::stoull(line, &dash, 16);
    const std::uint64_t end = std::stoull(line.substr(dash + 1), nullptr, 16);
    if (line.find(" rw-s ") != line.npos) areas.push_back(Buffer{.size = end - start}.at(start));
  }
  return areas;
}

std::size_t descriptors_at_rest(Where where) {
  const auto only_its_own_board = [] {
    const std::size_t all = mapped_memfds("weft").size();
    return all <= 1 && all == mapped_memfds("weft-board").size();
  };
  wait_until(only_its_own_board, "shared memory to be unmapped", where);
  std::optional<Descriptors> open;
  const auto none_is_a_connection = [&] {
    open = steady_descriptors();
    return open && std::ranges::none_of(
                       *open, [](const auto& each) { return is_weft_connection(each.first); });
  };
  wait_until(none_is_a_connection, "connections to be closed", where);
  return open->size();
}

void expect_descriptors(std::size_t most, Where where) {
  wait_until([&] { return descriptors_at_rest(where) <= most; },
             "all but " + std::to_string(most) + " descriptors to be closed", where);
}

void expect_no_names(Where where) {
  wait_until(
      [] {
        return lines_with("/proc/net/unix", "@weft").empty() &&
               lines_with("/proc/net/udp", ":12B7 ").empty() &&
               lines_with("/proc/net/udp6", ":12B7 ").empty();
      },
      "names and ports to be given up", where);
}

}  // namespace suite
