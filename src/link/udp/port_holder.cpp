#include "link/udp/port_holder.hpp"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {
namespace {

std::vector<std::string> numbered_entries(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* const entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9') names.emplace_back(entry->d_name);
  }
  return names;
}

bool has_socket(const std::string& process, std::string_view link_text) {
  const std::string folder = "/proc/" + process + "/fd/";
  const std::vector<std::string> numbers = numbered_entries(folder);
  return std::any_of(numbers.begin(), numbers.end(), [&](const std::string& number) {
    std::array<char, 64> target{};
    return readlink((folder + number).c_str(), target.data(), target.size() - 1) > 0 &&
           link_text == target.data();
  });
}

}  // namespace

std::optional<PortHolder> find_port_holder() {
  for (const char* const table : {"/proc/thread-self/net/udp", "/proc/thread-self/net/udp6"}) {
    const Result<std::string> rows = read_file(table);
    if (!rows) continue;
    for (std::size_t at = rows->find('\n'); at != std::string::npos;
         at = rows->find('\n', at + 1)) {
      unsigned port = 0;
      PortHolder holder{};
      if (std::sscanf(rows->c_str() + at, "%*s %*[^:]:%x %*s %*s %*s %*s %*s %u %*s %lu", &port,
                      &holder.user, &holder.inode) == 3 &&
          port == wire::roce_port) {
        return holder;
      }
    }
  }
  return std::nullopt;
}

std::string PortHolder::describe() const {
  if (inode == 0) return "the kernel, probably its rdma_rxe module";
  const std::string link_text = text("socket:[{}]", inode);
  for (const std::string& process : numbered_entries("/proc")) {
    if (!has_socket(process, link_text)) continue;
    Result<std::string> command = read_file("/proc/" + process + "/comm");
    std::string name = command ? std::move(*command) : "";
    std::erase_if(name, [](char c) { return c < ' ' || c > '~'; });
    return text("process {} ({})", process, name);
  }
  return text("a process of user {}", user);
}

}  // namespace weft::link::udp
