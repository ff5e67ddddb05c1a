// What the library tells the `weft` command: lines of a type and named fields.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// Set by a supervising `weft`, not by users: a file to which every process appends records. Each
/// process also adds a byte to the file of that name plus `roll_suffix`, and so gets its number.
inline constexpr const char* journal_variable = "WEFT_JOURNAL";
inline constexpr const char* roll_suffix = ".roll";
/// Replaces a status of 0 after findings: of the run, or of a process that cannot reach its
/// journal.
inline constexpr int status_after_findings = 66;
/// Set by `weft sweep`: the journal is to get a record of each call that creates something.
inline constexpr const char* census_variable = "WEFT_CENSUS";

struct Record {
  struct Field {
    Field(std::string_view key, std::string_view value) : key(key), value(value) {}
    Field(std::string_view key, std::uint64_t value) : key(key), value(std::to_string(value)) {}

    std::string key;
    std::string value;
  };

  std::string type;
  std::vector<Field> fields;  // a key may repeat

  /// Empty if there is no such field.
  std::string_view word(std::string_view key) const;
  /// Zero if there is no such number.
  std::uint64_t number(std::string_view key) const;

  /// With its newline.
  std::string line() const;
};

/// Removes the complete lines from `lines`. Each that is not empty gives a record.
std::vector<Record> take_records(std::string& lines);

}  // namespace weft
