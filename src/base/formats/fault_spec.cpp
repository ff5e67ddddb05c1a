#include "base/formats/fault_spec.hpp"

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cstdlib>
#include <cstring>

#include "base/formats/errno_names.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;

constexpr int largest_errno = 4095;

constexpr std::array status_names{"IBV_WC_SUCCESS",           "IBV_WC_LOC_LEN_ERR",
                                  "IBV_WC_LOC_QP_OP_ERR",     "IBV_WC_LOC_EEC_OP_ERR",
                                  "IBV_WC_LOC_PROT_ERR",      "IBV_WC_WR_FLUSH_ERR",
                                  "IBV_WC_MW_BIND_ERR",       "IBV_WC_BAD_RESP_ERR",
                                  "IBV_WC_LOC_ACCESS_ERR",    "IBV_WC_REM_INV_REQ_ERR",
                                  "IBV_WC_REM_ACCESS_ERR",    "IBV_WC_REM_OP_ERR",
                                  "IBV_WC_RETRY_EXC_ERR",     "IBV_WC_RNR_RETRY_EXC_ERR",
                                  "IBV_WC_LOC_RDD_VIOL_ERR",  "IBV_WC_REM_INV_RD_REQ_ERR",
                                  "IBV_WC_REM_ABORT_ERR",     "IBV_WC_INV_EECN_ERR",
                                  "IBV_WC_INV_EEC_STATE_ERR", "IBV_WC_FATAL_ERR",
                                  "IBV_WC_RESP_TIMEOUT_ERR",  "IBV_WC_GENERAL_ERR"};

// from_chars would need libm, and plain strtod would follow the program's locale.
std::optional<double> parse_real(std::string_view word) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  if (word.empty() || word.find_first_not_of("0123456789.e-") != std::string_view::npos)
    return std::nullopt;
  const std::string digits(word);
  char* end = nullptr;
  const double number = strtod_l(digits.c_str(), &end, plain);
  if (*end != '\0' || number < 0) return std::nullopt;
  return number;
}

template <std::uint64_t FaultSpec::*field, std::uint64_t least = 1, std::uint64_t most = UINT64_MAX>
bool store_number(FaultSpec& fault, std::string_view word) {
  const std::optional<std::uint64_t> number = parse_number(word);
  fault.*field = number.value_or(0);
  return number && *number >= least && *number <= most;
}

template <std::chrono::nanoseconds FaultSpec::*field>
bool store_time(FaultSpec& fault, std::string_view word) {
  const auto time = parse_time(word);
  fault.*field = time.value_or(0s);
  return time.has_value();
}

bool store_probability(FaultSpec& fault, std::string_view word) {
  fault.probability = parse_real(word).value_or(0);
  return fault.probability > 0 && fault.probability <= 1;
}

bool store_errno(FaultSpec& fault, std::string_view word) {
  if (word == "ENOTSUP") word = "EOPNOTSUPP";
  if (word == "EWOULDBLOCK") word = "EAGAIN";
  const std::optional<std::uint64_t> number = parse_number(word);
  for (fault.error = 1; fault.error <= largest_errno; ++fault.error) {
    if (number == static_cast<std::uint64_t>(fault.error) || errno_name(fault.error) == word)
      return true;
  }
  return false;
}

bool store_status(FaultSpec& fault, std::string_view word) {
  for (fault.status = 1; fault.status < status_names.size(); ++fault.status) {
    const std::string_view name = status_names[fault.status];
    if (word == name || word == name.substr("IBV_WC_"sv.size()) ||
        parse_number(word) == fault.status)
      return true;
  }
  return false;
}

bool store_queue(FaultSpec& fault, std::string_view word) {
  fault.on_receives = word == "recv";
  return fault.on_receives || word == "send";
}

bool store_device(FaultSpec& fault, std::string_view word) {
  fault.device = word;
  return !word.empty();
}

bool store_limit(FaultSpec& fault, std::string_view word) {
  const std::size_t unit = word.empty() ? word.npos : "kKmMgG"sv.find(word.back());
  const unsigned shift = unit == word.npos ? 0 : 10 * (unit / 2 + 1);
  if (shift != 0) word.remove_suffix(1);
  const std::optional<std::uint64_t> number = parse_number(word);
  fault.limit = number.value_or(0) << shift;
  return number && fault.limit >> shift == *number;
}

struct Key {
  std::string_view name;
  std::string_view expected;
  bool (*store)(FaultSpec& fault, std::string_view word);
};

constexpr std::string_view a_time = "a time such as 500us, 20ms or 1.5s";
constexpr std::array keys{
    Key{"nth", "a number from 1", store_number<&FaultSpec::nth>},
    Key{"after", "a number", store_number<&FaultSpec::after, 0>},
    Key{"count", "a number from 1", store_number<&FaultSpec::count>},
    Key{"p", "a probability above 0 and at most 1", store_probability},
    Key{"at", a_time, store_time<&FaultSpec::at>},
    Key{"process", "a number from 1", store_number<&FaultSpec::process>},
    Key{"qp", "a QP number", store_number<&FaultSpec::qp, 1, 0xFF'FFFF>},
    Key{"device", "a device's name", store_device},
    Key{"errno", "an errno such as ENOMEM", store_errno},
    Key{"status", "an error status such as IBV_WC_RETRY_EXC_ERR", store_status},
    Key{"queue", "send or recv", store_queue},
    Key{"by", a_time, store_time<&FaultSpec::span>},
    Key{"for", a_time, store_time<&FaultSpec::span>},
    Key{"limit", "a size such as 65536, 64k or 8m", store_limit},
};

using Form = FaultForm;

Result<Form, std::string> form_of(std::string_view name) {
  const std::vector<Form> forms = fault_forms();
  if (const auto form = std::ranges::find(forms, name, &Form::name); form != forms.end())
    return *form;
  if (const std::size_t index = find_call(name); index < call_table.size()) {
    if (call_table[index].can_fail) return Form{name, FaultKind::call, {"errno"}};
    return fail(text("a call that can report failure, not '{}'", name));
  }
  std::string names;
  for (const Form& form : forms) names += text("{}, ", form.name);
  return fail(text("{}or an ibv_ or rdma_ call, not '{}'", names, name));
}

FaultSpec defaults_for(const Form& form) {
  FaultSpec fault{.kind = form.kind};
  if (form.kind == FaultKind::delay || form.kind == FaultKind::reorder) fault.span = 10ms;
  if (form.kind == FaultKind::call) {
    fault.call = Call(call_table[find_call(form.name)]);
    fault.error = (*fault.call)->role == CallInfo::creates ? ENOMEM : EIO;
  }
  return fault;
}

/// Gives the keys that were set.
Result<std::vector<std::string_view>, std::string> store_keys(FaultSpec& fault, const Form& form,
                                                              std::string_view rest) {
  std::vector<std::string_view> allowed = form.own_keys;
  if (form.kind != FaultKind::memlock)
    allowed.insert(allowed.end(), {"device", "nth", "after", "count", "p"});
  allowed.insert(allowed.end(), {"at", "process"});

  std::vector<std::string_view> given;
  while (!rest.empty()) {
    std::string_view value = take_until(rest, ",");
    const std::string_view name = trimmed(take_until(value, "="));
    value = trimmed(value);
    if (std::ranges::count(allowed, name) == 0) {
      std::string names;
      for (const std::string_view key : allowed) names += text("{}, ", key);
      return fail(text("one of {}not '{}'", names, name));
    }
    if (std::ranges::count(given, name) != 0) return fail(text("'{}' only once", name));
    const Key& key = *std::ranges::find(keys, name, &Key::name);
    if (!key.store(fault, value))
      return fail(text("{} after {}=, not '{}'", key.expected, name, value));
    given.push_back(name);
  }
  return given;
}

Result<FaultSpec, std::string> parse_fault(std::string_view spec) {
  std::string_view rest = spec;
  WEFT_TRY(form, form_of(trimmed(take_until(rest, ":"))));
  FaultSpec fault = defaults_for(form);
  fault.text = spec;
  WEFT_TRY(given, store_keys(fault, form, rest));
  const auto has = [&](std::string_view key) { return std::ranges::count(given, key) != 0; };
  if (!form.needed.empty() && !has(form.needed))
    return fail(text("'{}=' after {}:", form.needed, form.name));
  if (has("nth") && has("after")) return fail(std::string("'nth' or 'after', but not both"));
  const bool happens_once = is_event(form.kind) || form.kind == FaultKind::completion;
  if (happens_once && !has("count") && !has("p")) fault.count = 1;
  return fault;
}

}  // namespace

std::vector<FaultForm> fault_forms() {
  using enum FaultKind;
  return {
      {"drop", drop, {"qp"}, "", "A packet that arrives is lost"},
      {"duplicate", duplicate, {"qp"}, "", "A packet arrives twice"},
      {"reorder", reorder, {"by", "qp"}, "", "A packet waits for the next one"},
      {"delay", delay, {"by", "qp"}, "", "A packet arrives late"},
      {"reset", reset, {"qp"}, "", "An iWARP connection is reset"},
      {"completion",
       completion,
       {"status", "queue", "qp"},
       "status",
       "A request fails, and its queue pair with it"},
      {"qp-error", qp_error, {"qp"}, "", "A queue pair gets IBV_EVENT_QP_FATAL"},
      {"port-down", port_down, {"for"}, "", "The port goes down, and nothing passes"},
      {"port-up", port_up, {}, "", "The port comes up again"},
      {"address-change", address_change, {}, "", "The events of a changed address come"},
      {"device-removal", device_removal, {}, "", "The device goes, and only teardown works"},
      {"memlock", memlock, {"limit"}, "limit", "Registering fails past that much locked memory"}};
}

Result<std::vector<FaultSpec>, std::string> parse_faults(std::string_view list) {
  std::vector<FaultSpec> faults;
  while (!list.empty()) {
    const std::string_view spec = trimmed(take_until(list, ";\r\n"));
    if (spec.empty()) continue;
    WEFT_TRY(fault, parse_fault(spec));
    faults.push_back(std::move(fault));
  }
  return faults;
}

Result<void, std::string> check_wire(const FaultSpec& fault, bool iwarp) {
  if (iwarp && is_packet_fault(fault.kind) && fault.kind != FaultKind::delay) {
    return fail(
        text("the fault '{}' cannot happen on iWARP, where TCP hides it; use delay or reset",
             fault.text));
  }
  if (!iwarp && fault.kind == FaultKind::reset)
    return fail(
        text("the fault '{}' resets a TCP connection, so it needs --wire iwarp", fault.text));
  return {};
}

std::optional<std::uint64_t> parse_number(std::string_view word) {
  const bool hexadecimal = word.starts_with("0x");
  if (hexadecimal) word.remove_prefix(2);
  std::uint64_t number = 0;
  const char* const end = word.data() + word.size();
  const auto parsed = std::from_chars(word.data(), end, number, hexadecimal ? 16 : 10);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
  return number;
}

std::optional<std::chrono::nanoseconds> parse_time(std::string_view word) {
  constexpr double longest = 1e17;  // three years, far from overflowing a deadline
  for (const auto& [unit, scale] : {std::pair{"us"sv, 1e3}, {"ms"sv, 1e6}, {"s"sv, 1e9}}) {
    if (!word.ends_with(unit)) continue;
    const std::optional<double> number = parse_real(word.substr(0, word.size() - unit.size()));
    if (!number || *number * scale > longest) break;
    return std::chrono::nanoseconds{static_cast<std::int64_t>(*number * scale)};
  }
  return std::nullopt;
}

std::string errno_name(int posix) {
  const auto* const found = std::ranges::find(errno_names, posix, &ErrnoName::value);
  return found != errno_names.end() ? std::string(found->name) : text("errno {}", posix);
}

const char* completion_status_name(std::uint32_t status) {
  return status < status_names.size() ? status_names[status] : status_names.back();
}

}  // namespace weft
