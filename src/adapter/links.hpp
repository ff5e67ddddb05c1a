// All of an adapter's links, as pollers and the progress thread see them.
#pragma once

#include "link/local/link.hpp"
#include "link/tcp/link.hpp"
#include "link/udp/link.hpp"

namespace weft::adapter {

class Links {
 public:
  Links(link::local::Link& local, link::udp::Link& udp, link::tcp::Link& tcp)
      : local_(local), udp_(udp), tcp_(tcp) {}

  std::size_t take_in(std::size_t budget, link::Taker taker) {
    const std::size_t count = local_.take_in(budget, taker);
    // A local packet does not wait for the network's system call, but nor can it starve it.
    constexpr std::uint32_t fair_turn = 8;
    if (count != 0 && ++local_turns_ % fair_turn != 0) return count;
    return count + udp_.take_in(budget, taker) + tcp_.take_in(taker);
  }

  void catch_up() {
    local_.catch_up();
    udp_.catch_up();
    tcp_.catch_up();
  }

  void announce(link::Attention on_this_host, link::Attention on_the_network) {
    local_.announce(on_this_host);
    udp_.announce(on_the_network);
    tcp_.announce(on_the_network);
  }
  void on_idle(Instant now) { local_.on_idle(now); }
  void declare_attended() { local_.declare_attended(); }

 private:
  link::local::Link& local_;
  link::udp::Link& udp_;
  link::tcp::Link& tcp_;
  std::uint32_t local_turns_ = 0;
};

}  // namespace weft::adapter
