// What the programs behind `weft`'s data-moving subcommands share, including main().
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/address.hpp"
#include "weft/result.hpp"

namespace weft::tool {

/// Why a tool stops: a line for stderr, and the exit status.
struct Complaint {
  std::string message;
  int status = 1;
};

/// For WEFT_TRY and WEFT_CHECK in a function that returns a Result<T, Complaint>: says what was
/// being done, as in "cannot listen on 10.0.0.1:7174".
template <class T>
Result<T, Complaint> explain(std::string_view doing, Result<T> result) {
  if (!result) return fail(Complaint{std::string(doing) + ": " + result.error().message()});
  if constexpr (std::is_void_v<T>) {
    return {};
  } else {
    return std::move(*result);
  }
}

inline Failure<Complaint> bad_usage(std::string message) {
  return fail(Complaint{std::move(message), 2});
}

/// What `weft` has parsed. Options are named without their dashes.
struct Arguments {
  std::map<std::string, std::string, std::less<>> options;
  std::vector<std::string> operands;

  std::optional<std::string> text(std::string_view name) const;
  bool flag(std::string_view name) const { return text(name) == "1"; }
  /// A whole number within bounds, perhaps with the suffix K, M or G for powers of 1024.
  Result<std::uint64_t, Complaint> number(std::string_view name, std::uint64_t fallback,
                                          std::uint64_t least, std::uint64_t most) const;
};

Result<Address, Complaint> parse_address(std::string_view text, std::uint16_t default_port);

/// Prints one line on stdout, whatever bytes it holds. Even an address can name an interface.
void say(std::string_view line);
/// The same on stderr, beginning "weft: ".
void log(std::string_view message);

/// SIGINT and SIGTERM make the first true and the second readable, for good. A second signal of
/// the same kind ends the process.
bool stop_requested();
int stop_descriptor();

/// Each tool defines this, and gives its exit status. SIGPIPE is ignored, and the limit on open
/// files is as high as it can be.
Result<int, Complaint> run(const Arguments& arguments);

}  // namespace weft::tool
