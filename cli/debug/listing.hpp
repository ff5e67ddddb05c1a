// What `weft ps` shows. One set of tables serves the text and the JSON.
#pragma once

#include "debug/processes.hpp"

namespace weft::cli {

struct Column {
  enum Form { word, decimal, hexadecimal };

  std::string_view key;
  std::string_view heading;
  Form form = decimal;
};

struct Section {
  std::string_view type;
  std::vector<Column> columns;
};

std::span<const Column> process_columns();
std::span<const Column> counter_columns();
std::span<const Section> sections();

std::string listing_as_text(const std::vector<Answer>& processes);
std::string listing_as_json(const std::vector<Answer>& processes);

}  // namespace weft::cli
