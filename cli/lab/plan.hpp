// What a lab is made of, and what its parts are called.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "subcommand.hpp"

namespace weft::cli::lab {

using Outcome = Result<void, std::string>;

/// The last byte of an address is the host's.
inline constexpr unsigned most_hosts = 250;
inline constexpr unsigned most_nics = 8;

struct Size {
  unsigned hosts = 2;
  unsigned nics = 1;
};

struct Plan {
  Size size;
  unsigned mtu = 9000;
  std::uint64_t bits_per_second = 0;  // or unlimited
  std::chrono::nanoseconds delay{};
  double loss = 0;  // a probability
  bool labels = false;
};

std::vector<Option> plan_options();
Result<Plan, std::string> read_plan(const Invocation& invocation);

std::string host_name(unsigned host);
std::string nic_name(unsigned nic);
std::string ipv4_of(unsigned host, unsigned nic);
std::string ipv6_of(unsigned host, unsigned nic);

/// By a name or an address, or by a number.
Result<unsigned, std::string> find_host(Size size, const std::string& word);
Result<unsigned, std::string> find_nic(Size size, const std::string& word);

}  // namespace weft::cli::lab
