#include "fabric/groups.hpp"

#include "base/unix_socket.hpp"

namespace weft::fabric {
namespace {

// Each costs a descriptor, and a program can send to any number of groups.
constexpr std::size_t most_groups_remembered = 320;

std::string thing_for(const IpAddress& group) { return "group/" + group.to_string(); }

}  // namespace

std::string Groups::name_of(const IpAddress& address, wire::Slot slot) const {
  return names_.of(thing_for(address), slot);
}

Result<Groups::Group*> Groups::enter(const IpAddress& address) {
  if (const auto known = groups_.find(address); known != groups_.end()) return &known->second;
  if (groups_.size() >= most_groups_remembered) {
    std::erase_if(groups_, [](const auto& entry) { return !entry.second.joined; });
  }
  WEFT_TRY(socket, unix_socket::claim(SOCK_DGRAM, name_of(address, slot_)));
  Group& group = groups_[address] = {.socket = std::move(socket)};
  call_roll(address, group);
  for (const wire::Slot member : group.members) {
    // A full queue holds a poke already.
    if (member != slot_)
      (void)unix_socket::send_to(group.socket, name_of(address, member),
                                 unix_socket::bytes_of('!'));
  }
  return &group;
}

void Groups::leave(const IpAddress& address) {
  const Lock held(mutex_);
  groups_.erase(address);
}

Status Groups::join(const IpAddress& address) {
  const Lock held(mutex_);
  WEFT_TRY(group, enter(address));
  group->joined = true;
  return {};
}

void Groups::list_members(const IpAddress& address, std::vector<wire::Slot>& into) {
  const Lock held(mutex_);
  into.clear();
  const Result<Group*> group = enter(address);
  if (!group) return;
  std::array<std::byte, 1> poke{};
  std::size_t pokes = 0;
  while (pokes < wire::slot_count && unix_socket::receive((*group)->socket, poke)) ++pokes;
  if (pokes != 0) call_roll(address, **group);
  into = (*group)->members;
}

void Groups::call_roll(const IpAddress& address, Group& group) const {
  group.members.clear();
  SlotNames names(names_, thing_for(address));
  for (std::uint32_t number = first_slot; number <= last_slot; ++number) {
    if (prober_.exists(names.of(wire::Slot{number}))) group.members.push_back(wire::Slot{number});
  }
}

}  // namespace weft::fabric
