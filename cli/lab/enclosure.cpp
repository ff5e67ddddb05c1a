#include "lab/enclosure.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include <array>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "lab/folder.hpp"
#include "words.hpp"

namespace weft::cli::lab {
namespace {

/// Shows `contents` in place of a file in /etc.
Outcome cover(const char* name, const std::string& contents) {
  const std::string own = path_of(name);
  const std::string real = text("/etc/{}", name);
  WEFT_CHECK(write_file(own, contents));
  return require(mount(own.c_str(), real.c_str(), nullptr, MS_BIND, nullptr), "cover " + real);
}

std::string table_of_hosts(Size size) {
  std::string table = "127.0.0.1 localhost\n::1 localhost\n";
  for (unsigned host = 0; host < size.hosts; ++host) {
    table += text("{} {}\n", ipv4_of(host, 0), host_name(host));
    for (unsigned nic = 0; nic < size.nics; ++nic)
      table += text("{} {}-{}\n", ipv4_of(host, nic), host_name(host), nic_name(nic));
  }
  return table;
}

/// A resolver that runs outside, such as systemd's or nscd, knows none of the lab's names, and
/// would ask the real network for them.
Outcome resolve_by_file_alone() {
  if (access("/var/run/nscd", F_OK) == 0)
    WEFT_CHECK(require(mount("none", "/var/run/nscd", "tmpfs", MS_RDONLY, nullptr), "hide nscd"));
  const Result<std::string> services = read_file("/etc/nsswitch.conf");
  if (!services) return {};
  std::vector<std::string> lines = split(*services, "\n");
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("hosts:"); });
  return cover("nsswitch.conf", join(lines, "\n") + "\nhosts: files\n");
}

}  // namespace

Outcome enclose() {
  constexpr int spaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET;
  const uid_t user = geteuid();
  const gid_t group = getegid();
  // In a user namespace, root would lose its rights over other users' files.
  if (unshare(spaces) != 0) {
    WEFT_CHECK(require(unshare(spaces | CLONE_NEWUSER), "make the lab's namespaces"));
    WEFT_CHECK(write_file("/proc/self/setgroups", "deny"));
    WEFT_CHECK(write_file("/proc/self/uid_map", text("{0} {0} 1", user)));
    WEFT_CHECK(write_file("/proc/self/gid_map", text("{0} {0} 1", group)));
  }
  return require(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr),
                 "keep the lab's mounts to itself");
}

Outcome furnish(Size size) {
  WEFT_CHECK(require(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr),
                     "mount the lab's /proc"));
  WEFT_CHECK(require(mount("weft-lab", folder, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"),
                     "mount the lab's folder"));
  WEFT_CHECK(record_size(size));
  WEFT_CHECK(cover("hosts", table_of_hosts(size)));
  return resolve_by_file_alone();
}

Outcome hand_down_rights() {
  constexpr std::string_view aim = "hand down the rights over the lab";
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  WEFT_CHECK(require(syscall(SYS_capget, &header, sets.data()), aim));
  for (const int right : {CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_NET_RAW}) {
    sets[0].inheritable |= 1U << right;
    WEFT_CHECK(require(syscall(SYS_capset, &header, sets.data()), aim));
    WEFT_CHECK(require(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, right, 0, 0), aim));
  }
  return {};
}

}  // namespace weft::cli::lab
