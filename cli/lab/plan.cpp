#include "lab/plan.hpp"

#include <strings.h>

#include <array>
#include <cstdlib>

#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"

namespace weft::cli::lab {
namespace {

struct Unit {
  const char* name;
  double scale;
};

/// A number and one of the units, in either case. Nothing if it is neither, or out of range.
std::optional<double> parse_quantity(const std::string& word, std::span<const Unit> units,
                                     double lowest, double highest) {
  char* end = nullptr;
  const double number = std::strtod(word.c_str(), &end);
  if (end == word.c_str()) return std::nullopt;
  while (*end == ' ') ++end;
  for (const auto& [name, scale] : units) {
    if (strcasecmp(end, name) == 0 && number * scale >= lowest && number * scale <= highest)
      return number * scale;
  }
  return std::nullopt;
}

Failure<std::string> refuse_option(const Invocation& invocation, std::string_view name,
                                   std::string_view expected) {
  return fail(text("--{} is '{}'; expected {}", name, invocation.value_or(name, ""), expected));
}

Outcome read_count(const Invocation& invocation, std::string_view name, unsigned lowest,
                   unsigned highest, unsigned& count) {
  const std::uint64_t number =
      parse_number(invocation.value_or(name, std::to_string(count))).value_or(0);
  if (number < lowest || number > highest)
    return refuse_option(invocation, name, text("a number from {} to {}", lowest, highest));
  count = number;
  return {};
}

Outcome read_shape(const Invocation& invocation, Plan& plan) {
  if (invocation.options.contains("rate")) {
    constexpr std::array units{Unit{"kbit", 1e3}, Unit{"mbit", 1e6}, Unit{"gbit", 1e9}};
    const auto rate = parse_quantity(invocation.value_or("rate", ""), units, 1e5, 1e12);
    if (!rate) return refuse_option(invocation, "rate", "a rate from 100kbit to 1000gbit");
    plan.bits_per_second = static_cast<std::uint64_t>(*rate);
  }
  const auto delay = parse_time(invocation.value_or("delay", "0s"));
  if (!delay || *delay > std::chrono::seconds{10})
    return refuse_option(invocation, "delay", "a time such as 50us or 2ms, of at most 10s");
  plan.delay = *delay;
  // Without its sign, 0.1 could be a probability too.
  const auto loss =
      parse_quantity(invocation.value_or("loss", "0%"), std::array{Unit{"%", 0.01}}, 0, 1);
  if (!loss) return refuse_option(invocation, "loss", "a percentage such as 0.1%");
  plan.loss = *loss;
  return {};
}

}  // namespace

std::vector<Option> plan_options() {
  const Plan usual;
  return {{"hosts", "N", text("Hosts, at most {} (default: {})", most_hosts, usual.size.hosts)},
          {"nics", "N",
           text("Interfaces of each host, each on a switch of its own, at most {} (default: {})",
                most_nics, usual.size.nics)},
          {"mtu", "N", text("Of every link (default: {})", usual.mtu)},
          {"rate", "RATE", "What a link carries each way, as in 100mbit or 1gbit"},
          {"delay", "TIME", "What a packet takes from host to host, as in 50us"},
          {"loss", "PERCENT", "Of the packets from host to host, as in 0.1%"},
          {"label", "", "Begin each line of output with the name of its host"}};
}

Result<Plan, std::string> read_plan(const Invocation& invocation) {
  constexpr unsigned smallest_ipv6_mtu = 1280;
  Plan plan{.labels = invocation.has_flag("label")};
  WEFT_CHECK(read_count(invocation, "hosts", 1, most_hosts, plan.size.hosts));
  WEFT_CHECK(read_count(invocation, "nics", 1, most_nics, plan.size.nics));
  WEFT_CHECK(read_count(invocation, "mtu", smallest_ipv6_mtu, UINT16_MAX, plan.mtu));
  WEFT_CHECK(read_shape(invocation, plan));
  return plan;
}

std::string host_name(unsigned host) { return text("host{}", host); }
std::string nic_name(unsigned nic) { return text("nic{}", nic); }
std::string ipv4_of(unsigned host, unsigned nic) { return text("10.77.{}.{}", nic, host + 1); }
std::string ipv6_of(unsigned host, unsigned nic) { return text("fd77:{}::{}", nic, host + 1); }

Result<unsigned, std::string> find_host(Size size, const std::string& word) {
  for (unsigned host = 0; host < size.hosts; ++host) {
    if (word == host_name(host) || word == std::to_string(host)) return host;
    for (unsigned nic = 0; nic < size.nics; ++nic) {
      if (word == ipv4_of(host, nic) || word == text("{}-{}", host_name(host), nic_name(nic)))
        return host;
    }
  }
  return fail(text("this lab has no host '{}', only host0 to {}", word, host_name(size.hosts - 1)));
}

Result<unsigned, std::string> find_nic(Size size, const std::string& word) {
  for (unsigned nic = 0; nic < size.nics; ++nic) {
    if (word == nic_name(nic) || word == std::to_string(nic)) return nic;
  }
  return fail(
      text("this lab has no interface '{}', only nic0 to {}", word, nic_name(size.nics - 1)));
}

}  // namespace weft::cli::lab
