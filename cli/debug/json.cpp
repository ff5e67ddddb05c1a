// All the JSON that `weft` writes. Only this file pays for compiling the library.
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "debug/listing.hpp"
#include "debug/report.hpp"

namespace weft::cli {
namespace {

using Json = nlohmann::ordered_json;

/// In ASCII, so that it is safe for a terminal whatever the programs' names hold.
std::string dump(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

Json or_null(const std::string& word) { return word.empty() ? Json() : Json(word); }

template <class Item>
Json list_of(const std::vector<Item>& items, Json (*convert)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

Json frame_json(const Frame& frame) {
  return {{"function", or_null(frame.function)},
          {"file", or_null(frame.file)},
          {"line", frame.line == 0 ? Json() : Json(frame.line)},
          {"module", frame.module},
          {"offset", frame.offset}};
}

Json trace_json(const Trace& trace) {
  return {{"role", trace.role},
          {"call", trace.call},
          {"object", or_null(trace.object)},
          {"frames", list_of(trace.frames, frame_json)}};
}

Json finding_json(const Finding& finding) {
  return {{"kind", finding.kind},
          {"call", or_null(finding.call)},
          {"object", finding.object},
          {"message", finding.message},
          {"program", finding.program},
          {"pid", finding.pid},
          {"stacks", list_of(finding.traces, trace_json)}};
}

Json fault_json(const RunReport::Fault& fault) {
  return {{"spec", fault.spec}, {"fired", fault.fired}};
}

Json path_json(const ErrorPath& path) {
  return {{"fault", path.fault},
          {"result", path.result},
          {"detail", or_null(path.detail)},
          {"frames", list_of(path.stack, frame_json)},
          {"findings", list_of(path.findings, finding_json)}};
}

Json fields_json(const Record& record, std::span<const Column> columns) {
  Json object = Json::object();
  for (const Column& column : columns) {
    const std::string word(record.word(column.key));
    object[std::string(column.key)] = word.empty() || column.form == Column::word
                                          ? or_null(word)
                                          : Json(record.number(column.key));
  }
  return object;
}

Json process_json(const Answer& process) {
  Json object{{"pid", process.pid}, {"responding", process.responded()}};
  if (!process.host.empty()) object["host"] = process.host;
  if (!process.responded()) return object;
  object.update(fields_json(process.summary(), process_columns()));
  object["counters"] = fields_json(process.summary(), counter_columns());
  for (const Section& section : sections()) {
    Json& list = object[std::string(section.type)] = Json::array();
    for (const Record& record : process.records) {
      if (record.type == section.type) list.push_back(fields_json(record, section.columns));
    }
  }
  return object;
}

}  // namespace

std::string listing_as_json(const std::vector<Answer>& processes) {
  return dump({{"processes", list_of(processes, process_json)}});
}

Result<void, std::string> ReportFile::write(const RunReport& run) const {
  const int ending = run.wait_status;
  return write_text(dump({{"status", WIFEXITED(ending) ? Json(WEXITSTATUS(ending)) : Json()},
                          {"signal", WIFSIGNALED(ending) ? Json(WTERMSIG(ending)) : Json()},
                          {"findings", list_of(run.findings, finding_json)},
                          {"suppressed", run.suppressed},
                          {"faults", list_of(run.faults, fault_json)},
                          {"seed", run.seed ? Json(*run.seed) : Json()}}));
}

Result<void, std::string> ReportFile::write(const std::vector<ErrorPath>& sweep) const {
  return write_text(dump({{"paths", list_of(sweep, path_json)}}));
}

}  // namespace weft::cli
