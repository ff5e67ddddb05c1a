#include "debug/journal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/no_cancel.hpp"
#include "base/no_write_signal.hpp"
#include "inspect/explain.hpp"

namespace weft::debug {
namespace {

/// Gives the file's size just after these bytes, or zero on failure. Keeps errno.
std::uint64_t append(const std::string& path, std::string_view bytes) {
  const NoCancel guard;
  const int saved = errno;
  const Result<Descriptor> file =
      Descriptor::adopt(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  const bool written = file && write_without_signal(file->number(), bytes) == std::ssize(bytes);
  const off_t size = written ? lseek(file->number(), 0, SEEK_CUR) : 0;
  errno = saved;
  return std::max<off_t>(size, 0);
}

}  // namespace

Journal::Journal(const Settings& settings) : traps_(settings.trap) {
  std::uint64_t place_in_roll = 0;
  if (const char* const path = std::getenv(journal_variable)) {
    path_ = path;
    place_in_roll = append(path_ + roll_suffix, "+");
    process_number_ = std::max<std::uint64_t>(place_in_roll, 1);
    takes_census_ = std::getenv(census_variable) != nullptr;
  }
  if (auto loaded = Suppressions::load(settings.suppressions)) {
    suppressions_ = std::move(*loaded);
  } else if (place_in_roll == 0) {
    inspect::explain("nothing is suppressed: {}", loaded.error());
  }
}

bool Journal::write(Record record) const {
  if (path_.empty()) return false;
  record.fields.insert(record.fields.begin(), {{"process", process_number_},
                                               {"pid", static_cast<std::uint64_t>(getpid())},
                                               {"program", program_invocation_short_name}});
  // A process at its RLIMIT_FSIZE may have left half a line, which must not swallow this one.
  return append(path_, '\n' + record.line()) != 0;
}

void Journal::publish(Finding finding) const {
  finding.program = program_invocation_short_name;
  finding.pid = getpid();
  const bool supervised = write(finding.to_record());
  if (suppressions_.silence(finding)) return;
  if (!supervised) inspect::print(finding.to_string());
  has_missed_findings_ |= !supervised && !path_.empty();
  if (!std::exchange(traps_, false)) return;
  // Weft's own thread blocks signals, and then the program's threads take it.
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  sigismember(&blocked, SIGTRAP) == 1 ? kill(getpid(), SIGTRAP) : raise(SIGTRAP);
}

}  // namespace weft::debug
