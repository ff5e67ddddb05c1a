// All of an adapter's links, as pollers and the progress thread see them.
#pragma once

#include "link/local/link.hpp"

namespace weft::adapter {

struct Links {
  link::local::Link& local;

  std::size_t take_in(std::size_t budget, link::Taker taker) const {
    return local.take_in(budget, taker);
  }
  void announce(link::Attention attention) const { local.announce(attention); }
  void on_idle(Instant now) const { local.on_idle(now); }
};

}  // namespace weft::adapter
