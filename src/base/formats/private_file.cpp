#include "base/formats/private_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/no_cancel.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

/// Whoever plants a file in a shared folder could read what goes into it. The folder's owner is
/// trusted, as under sudo, or on a mount that gives every file to one user.
bool has_trusted_owner(const std::string& path, const struct stat& file) {
  if (file.st_uid == geteuid()) return true;
  const std::unique_ptr<char, void (*)(void*)> real(canonicalize_file_name(path.c_str()),
                                                    std::free);
  const std::string place = real ? real.get() : "";
  struct stat folder {};
  return stat(place.substr(0, place.rfind('/') + 1).c_str(), &folder) == 0 &&
         folder.st_uid == file.st_uid;
}

}  // namespace

Result<Descriptor, std::string> open_private(const std::string& path, const FileKind& kind) {
  const NoCancel guard;
  const std::string irregular = "it is not a regular file";
  // Merely opening a FIFO or a device has effects.
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) return fail(irregular);
  Result<Descriptor> file = Descriptor::adopt(
      open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) return fail(errno_text(file.error().value));
  const int number = file->number();
  if (fstat(number, &status) != 0 || !S_ISREG(status.st_mode)) return fail(irregular);

  std::array<char, 128> head{};
  const ssize_t count = pread(number, head.data(), head.size(), 0);
  if (count < 0) return fail(errno_text(errno));
  if (count != 0 && !kind.begins(std::string_view(head.data(), count)))
    return fail(text("it holds something other than {}", kind.name));
  if (!has_trusted_owner(path, status)) return fail(text("it belongs to user {}", status.st_uid));
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && fchmod(number, status.st_mode & S_IRWXU) != 0)
    return fail(text("it cannot be made private: {}", errno_text(errno)));
  return std::move(*file);
}

}  // namespace weft
