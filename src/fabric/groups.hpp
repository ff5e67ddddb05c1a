// Which processes on this host take part in a multicast group.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/ip_address.hpp"
#include "base/mutex.hpp"
#include "fabric/names.hpp"

namespace weft::fabric {

/// Each process that listens or sends to a group holds a name for it. A newcomer pokes all the
/// others, and a sender that has been poked takes a new roll call. So whoever joined before a
/// send began gets that datagram. Any thread may use it.
class Groups {
 public:
  Groups(const Names& names, wire::Slot slot, const Prober& prober)
      : names_(names), slot_(slot), prober_(prober) {}

  Status join(const IpAddress& address);
  void leave(const IpAddress& address);
  /// Includes other senders, which drop what they get.
  void list_members(const IpAddress& address, std::vector<wire::Slot>& into);

 private:
  struct Group {
    Descriptor socket;
    std::vector<wire::Slot> members;
    bool joined = false;
  };

  Result<Group*> enter(const IpAddress& address);
  void call_roll(const IpAddress& address, Group& group) const;
  std::string name_of(const IpAddress& address, wire::Slot slot) const;

  const Names& names_;
  wire::Slot slot_;
  const Prober& prober_;
  Mutex mutex_;  // a leaf
  std::map<IpAddress, Group> groups_;
};

}  // namespace weft::fabric
