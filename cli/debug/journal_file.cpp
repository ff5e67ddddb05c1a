#include "debug/journal_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

namespace weft::cli {
namespace {

/// Anyone who knows the name may append, and only our descendants know it.
Result<Descriptor> create_file(const std::string& path) {
  WEFT_TRY(file,
           Descriptor::adopt(open(path.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)));
  if (fchmod(file.number(), 0622) != 0) return fail_with_errno();
  return std::move(file);
}

}  // namespace

Result<std::unique_ptr<JournalFile>, std::string> JournalFile::create() {
  WEFT_TRY(folder, RunFolder::create());
  auto journal = std::make_unique<JournalFile>();
  for (const std::string& path : {folder->secret_path() + roll_suffix, folder->secret_path()}) {
    Result<Descriptor> file = create_file(path);
    if (!file) return folder->refuse(file.error().value);
    journal->file_ = std::move(*file);
  }
  setenv(journal_variable, folder->secret_path().c_str(), 1);
  journal->folder_ = std::move(folder);
  return journal;
}

std::vector<Record> JournalFile::read() {
  std::array<char, 16384> block;
  for (ssize_t count = 0; (count = ::read(file_.number(), block.data(), block.size())) > 0;)
    partial_.append(block.data(), count);
  return take_records(partial_);
}

}  // namespace weft::cli
