// `chdir` and `getcwd`.
#include <fcntl.h>

#include <cstdlib>
#include <cstring>

#include "abi/sysfs/descriptor.hpp"
#include "abi/sysfs/interpose.hpp"

namespace weft::abi::sysfs {
namespace {

/// As `getcwd`. `otherwise` is for a real folder.
char* tell_working_folder(char* buffer, std::size_t size, auto otherwise) {
  return route(
      AT_FDCWD, ".", [&](const char*) { return otherwise(); },
      [&](const Node& node) -> char* {
        if (buffer == nullptr && size == 0) return strdup(node.path.c_str());
        if (size <= node.path.size()) return failing<char*>(size == 0 ? EINVAL : ERANGE);
        if (buffer == nullptr) buffer = static_cast<char*>(std::malloc(size));
        if (buffer != nullptr) std::memcpy(buffer, node.path.c_str(), node.path.size() + 1);
        return buffer;
      });
}

}  // namespace

WEFT_INTERPOSE(int, chdir, const char* path) {
  return route(AT_FDCWD, path, WEFT_NEXT(chdir), enter_node);
}

WEFT_INTERPOSE(int, fchdir, int folder) {
  return route(
      folder, "", [&](const char*) { return WEFT_NEXT(fchdir)(folder); }, enter_node);
}

WEFT_INTERPOSE(char*, getcwd, char* buffer, std::size_t size) {
  return tell_working_folder(buffer, size, [&] { return WEFT_NEXT(getcwd)(buffer, size); });
}

WEFT_INTERPOSE(char*, __getcwd_chk, char* buffer, std::size_t size, std::size_t room) {
  return tell_working_folder(buffer, std::min(size, room),
                             [&] { return WEFT_NEXT(__getcwd_chk)(buffer, size, room); });
}

WEFT_INTERPOSE(char*, get_current_dir_name) {
  return tell_working_folder(nullptr, 0, WEFT_NEXT(get_current_dir_name));
}

}  // namespace weft::abi::sysfs
