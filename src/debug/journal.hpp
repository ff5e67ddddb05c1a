// Where a process's findings go: to the `weft` that supervises the run, or else to stderr.
#pragma once

#include "base/formats/suppressions.hpp"
#include "base/settings.hpp"

namespace weft::debug {

/// Holds no descriptor, which the program might close. Needs the adapter's lock.
class Journal {
 public:
  explicit Journal(const Settings& settings);

  /// Processes count from 1, in the order of their first call. Without a supervisor each is 1.
  std::uint64_t process_number() const { return process_number_; }
  bool takes_census() const { return takes_census_; }

  /// False if no supervisor will see it.
  bool write(Record record) const;
  void publish(Finding finding) const;
  /// Whether the run's supervisor is out of reach, as on another host, and has missed a finding.
  bool has_missed_findings() const { return has_missed_findings_; }

 private:
  std::string path_;
  std::uint64_t process_number_ = 1;
  bool takes_census_ = false;
  mutable bool traps_;
  mutable bool has_missed_findings_ = false;
  Suppressions suppressions_;
};

}  // namespace weft::debug
