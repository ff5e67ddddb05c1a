#include "adapter/address_watcher.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "base/no_cancel.hpp"

namespace weft::adapter {

void AddressWatcher::start() {
  Result<Descriptor> netlink =
      Descriptor::adopt(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  if (!netlink ||
      bind(netlink->number(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0)
    return;
  socket_ = std::move(*netlink);
  (void)watch_.start(socket_);
}

void AddressWatcher::catch_up() {
  if (!socket_) return;
  const NoCancel guard;
  // The messages are not parsed: reading the addresses afresh also covers an overflow.
  constexpr int most_at_once = 1024;
  int count = 0;
  while (count < most_at_once && (recv(socket_.number(), nullptr, 0, 0) >= 0 || errno == ENOBUFS))
    ++count;
  if (count != 0) on_change_();
}

}  // namespace weft::adapter
