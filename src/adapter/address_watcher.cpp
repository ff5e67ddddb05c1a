#include "adapter/address_watcher.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "base/kernel.hpp"
#include "base/no_cancel.hpp"

namespace weft::adapter {

Result<Descriptor> AddressWatcher::subscribe() {
  Result<Descriptor> netlink = Descriptor::adopt(
      kernel::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  if (netlink &&
      bind(netlink->number(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0)
    netlink = fail_with_errno();
  return netlink || netlink.error().is_shortage() ? std::move(netlink) : Descriptor{};
}

AddressWatcher::AddressWatcher(Reactor& reactor, Descriptor subscription,
                               std::function<Status()> on_change)
    : on_change_(std::move(on_change)),
      socket_(std::move(subscription)),
      watch_(reactor, [this] { catch_up(); }),
      retry_(reactor.timers(), [this] { tell(); }) {}

void AddressWatcher::catch_up() {
  if (!socket_) return;
  const NoCancel guard;
  // The messages are not parsed: reading the addresses afresh also covers an overflow.
  constexpr int most_at_once = 1024;
  int count = 0;
  while (count < most_at_once && (recv(socket_.number(), nullptr, 0, 0) >= 0 || errno == ENOBUFS))
    ++count;
  if (count != 0 || retry_.running()) tell();
}

void AddressWatcher::tell() {
  retry_.cancel();
  if (!on_change_()) retry_.start(std::chrono::milliseconds{100});
}

}  // namespace weft::adapter
