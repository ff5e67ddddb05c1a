#include "base/formats/record.hpp"

#include <algorithm>

#include "base/formats/fault_spec.hpp"

namespace weft {
namespace {

void append_escaped(std::string& line, std::string_view value) {
  for (const char letter : value) {
    if (letter == '\t' || letter == '\n' || letter == '\\') line += '\\';
    line += letter == '\t' ? 't' : letter == '\n' ? 'n' : letter;
  }
}

std::string unescaped(std::string_view value) {
  std::string plain;
  for (std::size_t at = 0; at < value.size(); ++at) {
    const bool escape = value[at] == '\\' && at + 1 < value.size();
    const char letter = value[escape ? ++at : at];
    plain += escape && letter == 't' ? '\t' : escape && letter == 'n' ? '\n' : letter;
  }
  return plain;
}

Record parse_line(std::string_view line) {
  Record record{.type = std::string(line.substr(0, line.find('\t')))};
  for (line.remove_prefix(record.type.size()); !line.empty();) {
    const std::string_view field = line.substr(1, line.find('\t', 1) - 1);
    const std::string_view key = field.substr(0, field.find('='));
    record.fields.emplace_back(key,
                               unescaped(field.substr(std::min(key.size() + 1, field.size()))));
    line.remove_prefix(1 + field.size());
  }
  return record;
}

}  // namespace

std::string_view Record::word(std::string_view key) const {
  const auto found = std::ranges::find(fields, key, &Field::key);
  return found == fields.end() ? std::string_view{} : found->value;
}

std::uint64_t Record::number(std::string_view key) const {
  return parse_number(word(key)).value_or(0);
}

std::string Record::line() const {
  std::string line = type;
  for (const auto& [key, value] : fields) {
    line.append("\t").append(key).append("=");
    append_escaped(line, value);
  }
  return line + '\n';
}

std::vector<Record> take_records(std::string& lines) {
  std::vector<Record> records;
  std::size_t start = 0;
  for (std::size_t end = 0; (end = lines.find('\n', start)) != lines.npos; start = end + 1) {
    if (end != start)
      records.push_back(parse_line(std::string_view(lines).substr(start, end - start)));
  }
  lines.erase(0, start);
  return records;
}

}  // namespace weft
