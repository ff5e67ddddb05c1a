// The debug room's hook into the packets that go out.
#pragma once

#include <functional>

#include "transport/link.hpp"

namespace weft::adapter {

class Wiretap {
 public:
  using Send = std::function<transport::Sent(const wire::Run&, const Segments&)>;

  /// Sees the first part of a run, and gives that to `send`.
  virtual transport::Sent pass(const wire::Route& route, const wire::Run& run,
                               const Segments& payload, const Send& send) = 0;
  virtual std::shared_ptr<transport::Path> wrap(std::shared_ptr<transport::Path> path,
                                                const wire::Route& route) = 0;

 protected:
  ~Wiretap() = default;
};

}  // namespace weft::adapter
