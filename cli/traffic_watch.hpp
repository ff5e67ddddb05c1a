// --require-traffic: the processes of a run say when they first move data.
#pragma once

#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "subcommand.hpp"

namespace weft::cli {

inline constexpr std::string_view require_traffic = "require-traffic";

class TrafficWatch {
 public:
  /// Listens in this network namespace, to the programs that are started from here on.
  static Result<TrafficWatch, std::string> start();
  /// Listens also in the namespace that the caller has entered since.
  Result<void, std::string> extend();
  /// Gives the wait status that the run ends with, and says why if that is not the command's.
  int judge(int wait_status, const std::string& program) const;

 private:
  std::string name_;
  std::string outer_name_;
  std::vector<Descriptor> sockets_;
};

}  // namespace weft::cli
