#include "lab/folder.hpp"

#include <sys/stat.h>

#include <sstream>
#include <utility>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace weft::cli::lab {

std::string path_of(std::string_view name) { return text("{}/{}", folder, name); }

std::string path_of(unsigned host, std::string_view kind) {
  return path_of(text("{}.{}", host_name(host), kind));
}

Outcome write_file(const std::string& path, std::string_view contents, mode_t mode) {
  const Result<Descriptor> file =
      Descriptor::adopt(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, mode));
  const bool written =
      file &&
      std::cmp_equal(write(file->number(), contents.data(), contents.size()), contents.size());
  return require(written ? 0 : -1, text("write {}", path));
}

Outcome record_size(Size size) {
  return write_file(path_of("weft-lab"), text("{} {}", size.hosts, size.nics));
}

std::optional<Size> size_of_this_lab() {
  const Result<std::string> record = read_file(path_of("weft-lab"));
  Size size;
  if (!record || !(std::istringstream(*record) >> size.hosts >> size.nics)) return std::nullopt;
  return size;
}

Outcome require(long result, std::string_view aim) {
  if (result >= 0) return {};
  const int error = errno;
  std::string_view advice;
  if (error == EPERM || error == EACCES) {
    advice =
        ". A lab needs user namespaces. On Ubuntu 24.04: sudo sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=0. In Docker: --security-opt "
        "seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
        "systempaths=unconfined";
  } else if (error == ENOSPC) {
    advice = ". Raise the limits in /proc/sys/user/max_*_namespaces";
  }
  return fail(text("cannot {}: {}{}", aim, errno_text(error), advice));
}

}  // namespace weft::cli::lab
