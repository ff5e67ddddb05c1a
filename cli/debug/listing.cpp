#include "debug/listing.hpp"

#include <array>

#include "base/text.hpp"
#include "debug/table.hpp"

namespace weft::cli {
namespace {

using enum Column::Form;

std::string cell(const Record& record, const Column& column) {
  const std::string_view value = record.word(column.key);
  if (value.empty()) return "-";
  return column.form == hexadecimal ? text("{:#x}", record.number(column.key)) : std::string(value);
}

std::string table_of(const Answer& process, const Section& section) {
  std::vector<Row> rows(1);
  for (const Column& column : section.columns) rows[0].emplace_back(column.heading);
  for (const Record& record : process.records) {
    if (record.type != section.type) continue;
    Row& row = rows.emplace_back();
    for (const Column& column : section.columns) row.push_back(cell(record, column));
  }
  return rows.size() == 1 ? "" : tabulate(std::move(rows), "  ");
}

std::string headline(const Answer& process) {
  if (!process.responded()) return text("{}: not responding; it may be stopped", process.name());
  std::string line = text("{} {}:", process.name(), process.summary().word("program"));
  for (const Column& column : process_columns().subspan(1))
    line += text(" {} {},", column.heading, cell(process.summary(), column));
  line.pop_back();
  return printable(line);
}

}  // namespace

std::span<const Column> process_columns() {
  static constexpr auto columns = std::to_array<Column>({{"program", "", word},
                                                         {"fabric", "fabric", word},
                                                         {"port", "port", word},
                                                         {"protection_domains", "PDs"},
                                                         {"address_handles", "AHs"},
                                                         {"memory_windows", "windows"},
                                                         {"completion_channels", "channels"}});
  return columns;
}

std::span<const Column> counter_columns() {
  static constexpr auto columns = std::to_array<Column>({{"bytes_sent", "SENT/s"},
                                                         {"bytes_received", "RECEIVED/s"},
                                                         {"packets_sent", "PKTS OUT/s"},
                                                         {"packets_received", "PKTS IN/s"},
                                                         {"retries", "RETRIES"},
                                                         {"rnrs", "RNRS"},
                                                         {"errors", "ERRORS"}});
  return columns;
}

std::span<const Section> sections() {
  static const auto all = std::to_array<Section>(
      {{"devices",
        {{"name", "DEVICE", word},
         {"interface", "INTERFACE", word},
         {"port", "PORT", word},
         {"bytes_sent", "SENT"},
         {"bytes_received", "RECEIVED"},
         {"retries", "RETRIES"}}},
       {"queue_pairs",
        {{"number", "QP", hexadecimal},
         {"type", "TYPE", word},
         {"state", "STATE", word},
         {"path", "PATH", word},
         {"peer", "PEER", word},
         {"peer_qp", "PEER QP", hexadecimal},
         {"sends", "SENDS"},
         {"send_depth", "OF"},
         {"receives", "RECEIVES"},
         {"receive_depth", "OF"},
         {"srq", "SRQ", hexadecimal},
         {"device", "DEVICE", word}}},
       {"shared_receive_queues",
        {{"number", "SRQ", hexadecimal}, {"receives", "RECEIVES"}, {"depth", "OF"}}},
       {"completion_queues", {{"state", "CQ", word}, {"completions", "UNPOLLED"}, {"depth", "OF"}}},
       {"regions",
        {{"address", "REGION", word},
         {"length", "BYTES"},
         {"lkey", "LKEY", hexadecimal},
         {"rkey", "RKEY", hexadecimal},
         {"access", "ACCESS", word}}},
       {"cm_ids",
        {{"state", "CM ID", word}, {"local", "LOCAL", word}, {"remote", "REMOTE", word}}}});
  return all;
}

std::string listing_as_text(const std::vector<Answer>& processes) {
  std::string lines;
  for (const Answer& process : processes) {
    lines += text("{}{}\n", lines.empty() ? "" : "\n", headline(process));
    for (const Section& section : sections()) lines += table_of(process, section);
  }
  return lines;
}

}  // namespace weft::cli
