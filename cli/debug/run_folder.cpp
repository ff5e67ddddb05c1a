#include "debug/run_folder.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "base/random.hpp"
#include "base/text.hpp"
#include "variables.hpp"

namespace weft::cli {
namespace {

Failure<std::string> cannot_make(const std::string& folder, int error) {
  return fail(text("cannot make a file in {}: {}; set TMPDIR", folder.substr(0, folder.rfind('/')),
                   errno_text(error)));
}

}  // namespace

Result<std::unique_ptr<RunFolder>, std::string> RunFolder::create() {
  std::string temporary = variable("TMPDIR");
  if (!temporary.starts_with('/')) temporary = "/tmp";
  std::string path = temporary + "/weft-run-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return cannot_make(path, errno);
  auto folder = std::make_unique<RunFolder>(path);
  if (chmod(path.c_str(), 0711) != 0) return cannot_make(path, errno);
  return folder;
}

RunFolder::RunFolder(std::string folder)
    : folder_(std::move(folder)), secret_path_(text("{}/{:016x}", folder_, Random().next64())) {}

RunFolder::~RunFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Failure<std::string> RunFolder::refuse(int error) const { return cannot_make(folder_, error); }

}  // namespace weft::cli
