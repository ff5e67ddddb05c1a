#include "base/formats/finding.hpp"

#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string heading_of(const Trace& trace) {
  if (trace.object.empty()) return text("{} in {}", trace.role, trace.call);
  return text("the {} was {} by {}", trace.object, trace.role, trace.call);
}

}  // namespace

std::string Frame::to_string() const {
  const std::string place = line != 0 ? text("{}:{}", last_part(file), line)
                                      : text("{}+{:#x}", last_part(module), offset);
  return printable(function.empty() ? place : text("{} ({})", function, place));
}

void append_trace(Record& record, const Trace& trace) {
  record.fields.insert(record.fields.end(),
                       {{"trace", trace.role}, {"by", trace.call}, {"of", trace.object}});
  for (const Frame& frame : trace.frames) {
    record.fields.insert(
        record.fields.end(),
        {{"module", frame.module}, {"offset", frame.offset}, {"function", frame.function}});
  }
}

std::vector<Trace> traces_in(const Record& record) {
  std::vector<Trace> traces;
  for (const auto& [key, value] : record.fields) {
    if (key == "trace") traces.push_back({.role = value});
    if (traces.empty()) continue;
    Trace& trace = traces.back();
    if (key == "by") trace.call = value;
    if (key == "of") trace.object = value;
    if (key == "module") trace.frames.push_back({.module = value});
    if (trace.frames.empty()) continue;
    if (key == "offset") trace.frames.back().offset = parse_number(value).value_or(0);
    if (key == "function") trace.frames.back().function = value;
  }
  return traces;
}

Finding Finding::from(const Record& record) {
  const auto word = [&](std::string_view key) { return std::string(record.word(key)); };
  return {word("kind"),    word("call"),         word("object"),   word("message"),
          word("program"), record.number("pid"), traces_in(record)};
}

Record Finding::to_record() const {
  Record record{"finding",
                {{"kind", kind},
                 {"call", call},
                 {"object", object},
                 {"message", message},
                 {"program", program},
                 {"pid", pid}}};
  for (const Trace& trace : traces) append_trace(record, trace);
  return record;
}

std::string Finding::to_string() const {
  const std::string headline =
      text("weft: {}[{}]: {}: {}{}{}", program, pid, kind, call, call.empty() ? "" : ": ", message);
  std::string lines = printable(headline) + '\n';
  for (const Trace& trace : traces) {
    lines += text("  {}\n", printable(heading_of(trace)));
    for (const Frame& frame : trace.frames) lines += text("    {}\n", frame.to_string());
  }
  return lines;
}

}  // namespace weft
