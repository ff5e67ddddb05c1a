#include "lab/hosts.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <set>
#include <utility>

#include "base/descriptor.hpp"
#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "lab/folder.hpp"
#include "lab/labels.hpp"

namespace weft::cli::lab {
namespace {

Outcome keep_namespace(std::string_view kind, const std::string& path) {
  WEFT_CHECK(write_file(path, ""));
  return require(
      mount(text("/proc/self/ns/{}", kind).c_str(), path.c_str(), nullptr, MS_BIND, nullptr),
      "keep a namespace");
}

Outcome enter_namespace(const std::string& path) {
  const Result<Descriptor> space = open_to_read(path);
  if (space && setns(space->number(), 0) == 0) return {};
  return fail(text("cannot enter {}: {}; a process that has given up its capabilities cannot", path,
                   errno_text(errno)));
}

/// /sys shows the interfaces of the namespace that mounted it.
Outcome mount_own_sysfs() {
  constexpr const char* groups = "/sys/fs/cgroup";
  const Result<Descriptor> before = Descriptor::adopt(open(groups, O_PATH | O_CLOEXEC));
  const int mounted =
      mount("sysfs", "/sys", "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr);
  if (mounted != 0 && errno == EBUSY) return {};  // it is this host's already
  WEFT_CHECK(require(mounted, "mount the host's /sys"));
  if (!before) return {};
  return require(mount(text("/proc/self/fd/{}", before->number()).c_str(), groups, nullptr,
                       MS_BIND | MS_REC, nullptr),
                 "keep the control groups in sight");
}

/// Unlike ns/net, this file can be examined for a process that is not dumpable. Zero if it has
/// ended.
ino_t network_of(const std::filesystem::path& process) {
  struct stat status {};
  return stat((process / "net/unix").c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

std::string switch_room() { return path_of("switches.net"); }
Outcome keep_switch_room() { return keep_namespace("net", switch_room()); }
Outcome enter_switch_room() { return enter_namespace(switch_room()); }

Outcome make_host(unsigned host) {
  WEFT_CHECK(require(unshare(CLONE_NEWNET | CLONE_NEWIPC), "make " + host_name(host)));
  WEFT_CHECK(keep_namespace("net", path_of(host, "net")));
  return keep_namespace("ipc", path_of(host, "ipc"));
}

Outcome enter_network_of(unsigned host) { return enter_namespace(path_of(host, "net")); }

Outcome enter_host(unsigned host) {
  const std::string name = host_name(host);
  WEFT_CHECK(enter_network_of(host));
  WEFT_CHECK(enter_namespace(path_of(host, "ipc")));
  WEFT_CHECK(require(unshare(CLONE_NEWNS | CLONE_NEWUTS), "enter " + name));
  WEFT_CHECK(require(sethostname(name.data(), name.size()), "name " + name));
  WEFT_CHECK(mount_own_sysfs());
  return change_label(host);
}

bool is_on_host(unsigned host) {
  std::error_code error;
  return std::filesystem::equivalent("/proc/self/ns/net", path_of(host, "net"), error);
}

Outcome kill_processes_of(unsigned host) {
  WEFT_CHECK(enter_network_of(host));
  const ino_t doomed = network_of("/proc/self");
  // One of them may fork before its turn comes.
  std::set<pid_t> dealt_with{getpid()};
  for (std::size_t before = 0; std::exchange(before, dealt_with.size()) != dealt_with.size();) {
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      const auto pid =
          static_cast<pid_t>(parse_number(entry.path().filename().native()).value_or(0));
      if (pid != 0 && network_of(entry.path()) == doomed && dealt_with.insert(pid).second)
        kill(pid, SIGKILL);
    }
  }
  return {};
}

}  // namespace weft::cli::lab
