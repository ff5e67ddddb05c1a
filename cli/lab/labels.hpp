// --label: each host writes to pipes of its own, and the lab's first process relays their lines.
#pragma once

#include <poll.h>

#include <vector>

#include "base/descriptor.hpp"
#include "lab/plan.hpp"

namespace weft::cli::lab {

class Labeller {
 public:
  Outcome add_host(unsigned host);
  /// One for each stream, in the order that relay() counts them.
  std::vector<pollfd> watches() const;
  /// Reads once, and says how much it got.
  std::size_t relay(std::size_t index);
  /// Relays what has been written, unfinished lines too.
  void finish();

 private:
  struct Stream {
    Descriptor pipe;
    int out;
    std::string label;
    std::string unfinished;
  };
  void write_lines(Stream& stream, bool all);

  std::vector<Stream> streams_;
};

/// Gives stdout and stderr to the host's pipes.
Outcome take_label(unsigned host);
/// The same for those of the two that have a label now. Output that is captured gets none.
Outcome change_label(unsigned host);

}  // namespace weft::cli::lab
