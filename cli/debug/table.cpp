#include "debug/table.hpp"

#include "base/printable.hpp"

namespace weft::cli {
namespace {

/// In characters, of valid UTF-8.
std::size_t width_of(std::string_view cell) {
  return std::ranges::count_if(cell, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string tabulate(std::vector<Row> rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string lines;
  for (const Row& row : rows) {
    std::string line(indent);
    for (std::size_t column = 0; column < row.size(); ++column)
      line.append(row[column]).append(widths[column] - width_of(row[column]) + 2, ' ');
    lines.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return lines;
}

}  // namespace weft::cli
