// Tells when the host's addresses or interfaces may have changed.
#pragma once

#include "base/reactor.hpp"

namespace weft::adapter {

class AddressWatcher : Pinned {
 public:
  AddressWatcher(Reactor& reactor, std::function<void()> on_change)
      : on_change_(std::move(on_change)), watch_(reactor, [this] { catch_up(); }) {}

  /// Where netlink is forbidden, the addresses simply stay as they were first read.
  void start();
  /// Acts on what the kernel has announced, without waiting for the progress thread.
  void catch_up();

 private:
  std::function<void()> on_change_;
  Descriptor socket_;
  Reactor::Watch watch_;
};

}  // namespace weft::adapter
