#include "loader.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "tools/support/identity.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

/// The loader splits its lists at the first three and expands the fourth. It has no quoting.
bool loader_can_carry(std::string_view path) {
  return path.find_first_of(" :;$") == std::string_view::npos;
}

/// A symbolic link to `folder` with a plain name. It stays, since commands outlive `weft`.
Result<std::string, std::string> plain_alias(const std::string& folder) {
  std::string temporary = variable("TMPDIR");
  if (!temporary.starts_with('/') || !loader_can_carry(temporary)) temporary = "/tmp";
  const std::string home = text("{}/weft-{}", temporary, geteuid());
  const auto refuse = [&](std::string_view reason) {
    return fail(
        text("LD_PRELOAD cannot carry the path '{}', and no link to it can be made in {}: {}",
             folder, home, reason));
  };
  // A command that changes its user must still get through.
  if (mkdir(home.c_str(), 0711) != 0 && errno != EEXIST) return refuse(errno_text(errno));
  // Whoever can change the link chooses the code that the command runs.
  struct stat status {};
  if (lstat(home.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return refuse("it is not a folder that only this user can change");
  }
  const std::string alias = text("{}/{:016x}", home, std::hash<std::string>{}(folder));
  if (symlink(folder.c_str(), alias.c_str()) != 0 && errno != EEXIST) {
    return refuse(errno_text(errno));
  }
  std::error_code error;
  if (fs::read_symlink(alias, error) != folder) return refuse("the name is taken");
  return alias;
}

/// Weft goes last, so that a preloaded tracer or sanitizer still wraps it. Another copy of any
/// library, as from an outer `weft run`, would win over it and is dropped.
std::string preload_list(const std::string& folder) {
  std::vector<std::string> list = split(variable("LD_PRELOAD"), " :");
  for (const char* const name : {hooks_name, library_names[0], library_names[1]}) {
    std::erase_if(list, [&](const std::string& path) { return fs::path(path).filename() == name; });
    list.push_back(text("{}/{}", folder, name));
  }
  return join(list, ":");
}

/// The rest is kept letter for letter: an empty entry means the working directory.
std::string search_path(const std::string& folder) {
  std::string before = variable("LD_LIBRARY_PATH");
  if (before.empty()) return folder;
  if (before == folder || before.starts_with(folder + ':')) return before;
  return text("{}:{}", folder, before);
}

/// ASan refuses to start behind a preloaded library. Weft replaces no allocator, so it is safe.
std::string asan_options() {
  constexpr const char* any_order = "verify_asan_link_order=0";
  std::string before = variable("ASAN_OPTIONS");
  if (before.empty()) return any_order;
  if (before.find(any_order) != std::string::npos) return before;
  return text("{}:{}", before, any_order);
}

/// Of any installation, and under any name. Both libraries name the table that joins them.
bool is_weft_library(const std::string& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  const Result<std::string> contents = read_file(path);
  return contents && contents->find(weft_only_symbol) != std::string::npos;
}

}  // namespace

Result<std::string, std::string> private_file(std::string_view name) {
  std::error_code error;
  const fs::path self = fs::read_symlink("/proc/self/exe", error);
  if (error) return fail(text("cannot read /proc/self/exe: {}", error.message()));
  std::string path = self.parent_path().parent_path() / WEFT_LIBRARY_DIR / name;
  if (access(path.c_str(), R_OK) == 0) return path;
  return fail(
      text("cannot read {}: {}; bin/ and lib/ must be moved together", path, errno_text(errno)));
}

Result<std::string, std::string> library_folder() {
  WEFT_CHECK(private_file(hooks_name));
  fs::path folder;
  for (const char* const name : library_names) {
    WEFT_TRY(path, private_file(name));
    folder = fs::path(path).parent_path();
  }
  if (loader_can_carry(folder.native())) return folder.string();
  return plain_alias(folder);
}

std::vector<Assignment> loader_variables(const std::string& folder) {
  // LD_PRELOAD beats a program's RPATH; LD_LIBRARY_PATH serves dlopen("libibverbs.so").
  return {{"LD_PRELOAD", preload_list(folder)},
          {"LD_LIBRARY_PATH", search_path(folder)},
          {"ASAN_OPTIONS", asan_options()}};
}

std::vector<Assignment> loader_variables_without_weft() {
  std::vector<std::string> preloads = split(variable("LD_PRELOAD"), " :");
  std::erase_if(preloads, [](const std::string& path) {
    return fs::path(path).filename() == hooks_name || is_weft_library(path);
  });

  std::vector<std::string> folders;
  const std::string search = variable("LD_LIBRARY_PATH");
  for (std::size_t start = 0, end = 0; !search.empty() && end != search.npos; start = end + 1) {
    end = search.find_first_of(":;", start);
    const std::string folder =
        end == start || start == search.size() ? "." : search.substr(start, end - start);
    const auto is_there = [&](const char* name) {
      return is_weft_library(fs::path(folder) / name);
    };
    if (std::ranges::none_of(library_names, is_there)) folders.push_back(folder);
  }
  return {{"LD_PRELOAD", join(preloads, ":")}, {"LD_LIBRARY_PATH", join(folders, ":")}};
}

}  // namespace weft::cli
