// Turns modules and offsets into functions and source lines, with LLVM's or GNU's addr2line.
#pragma once

#include <map>

#include "base/formats/finding.hpp"

namespace weft::cli {

class Symbols {
 public:
  /// Inlined calls become frames of their own, but for those of verbs.h.
  void resolve(std::vector<Trace>& traces);

 private:
  void look_up(const std::string& module, const std::vector<Frame>& frames);

  std::map<std::pair<std::string, std::uint64_t>, std::vector<Frame>> known_;
};

}  // namespace weft::cli
