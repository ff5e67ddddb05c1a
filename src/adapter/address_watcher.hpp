// Tells when the host's addresses or interfaces may have changed.
#pragma once

#include "base/reactor.hpp"

namespace weft::adapter {

class AddressWatcher : Pinned {
 public:
  /// Changes are noted from now on. Where netlink is forbidden this gives no descriptor, and the
  /// addresses simply stay as they were first read.
  static Result<Descriptor> subscribe();

  /// If `on_change` fails, it is called again a little later.
  AddressWatcher(Reactor& reactor, Descriptor subscription, std::function<Status()> on_change);

  Status start() { return socket_ ? watch_.start(socket_) : Status{}; }
  /// Acts on what the kernel has announced, without waiting for the progress thread.
  void catch_up();

 private:
  void tell();

  std::function<Status()> on_change_;
  Descriptor socket_;
  Reactor::Watch watch_;
  Timer retry_;
};

}  // namespace weft::adapter
