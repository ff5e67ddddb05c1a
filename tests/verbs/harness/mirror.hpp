// An iWARP peer that sends every byte back, so that a queue pair talks to itself.
#pragma once

#include <thread>

#include "harness/cm.hpp"

namespace suite {

class Mirror {
 public:
  /// Connects `qp` to a new mirror, until this is destroyed. With `between_bytes`, which runs on
  /// the mirror's thread, each byte comes back by itself.
  Mirror(const ibv_qp* qp, const QpOptions& options, std::function<void()> between_bytes = {});

 private:
  std::jthread reflector_;  // first, because it runs until the id has closed the connection
  CmNode side_;
};

}  // namespace suite
