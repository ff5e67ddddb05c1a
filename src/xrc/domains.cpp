#include "xrc/domains.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include "base/unix_socket.hpp"
#include "inspect/explain.hpp"

namespace weft::xrc {
namespace {

struct Membership : verbs::XrcIdentity {
  Descriptor name;
  /// Keeps the inode's number from going to another file. Closing it leaves the program's locks.
  Descriptor path;
};

}  // namespace

Result<std::shared_ptr<const verbs::XrcIdentity>> Domains::join(const verbs::Port& port,
                                                                int descriptor, int flags) {
  using inspect::refuse;
  const bool creates = (flags & O_CREAT) != 0;
  const bool exclusive = (flags & O_EXCL) != 0;
  if (descriptor == -1) {
    if (!creates) return refuse(EINVAL, "ibv_open_xrcd: a domain without a file needs O_CREAT");
    return std::make_shared<const verbs::XrcIdentity>();
  }
  struct stat status {};
  if (fstat(descriptor, &status) != 0)
    return refuse(EBADF, "ibv_open_xrcd: descriptor {} is not open", descriptor);
  const verbs::XrcFile file{status.st_dev, status.st_ino, port.index};
  const std::string thing = text("xrcd/{:x}.{:x}.{:x}", file.filesystem, file.inode, file.port);

  std::erase_if(joined_, [](const auto& entry) { return entry.second.expired(); });
  WEFT_TRY(turn, take_turn(thing));
  if (!creates || exclusive) {
    const bool exists = has_members(thing);
    if (exists && exclusive)
      return refuse(EINVAL, "ibv_open_xrcd: O_EXCL is set, and the file has a domain already");
    if (!exists && !creates)
      return refuse(EAGAIN, "ibv_open_xrcd: the file has no domain, and O_CREAT is not set");
  }
  if (const auto known = joined_.find(file); known != joined_.end()) return known->second.lock();
  WEFT_TRY(name, unix_socket::claim(SOCK_DGRAM, names_.of(thing, slot_)));
  Result<Descriptor> path = Descriptor::adopt(
      open(text("/proc/thread-self/fd/{}", descriptor).c_str(), O_PATH | O_CLOEXEC));
  if (!path && path.error().is_shortage()) return fail(path.error());
  const std::shared_ptr<const verbs::XrcIdentity> membership = std::make_shared<Membership>(
      Membership{{file}, std::move(name), path ? std::move(*path) : Descriptor{}});
  joined_[file] = membership;
  turn = {};
  return membership;
}

bool Domains::has_members(const std::string& thing) const {
  fabric::SlotNames names(names_, thing);
  for (std::uint32_t slot = fabric::first_slot; slot <= fabric::last_slot; ++slot) {
    if (prober_.exists(names.of(wire::Slot{slot}))) return true;
  }
  return false;
}

// Of two processes that pass O_EXCL at once, exactly one must succeed.
Result<Descriptor> Domains::take_turn(const std::string& thing) const {
  using namespace std::chrono_literals;
  for (const Instant give_up = Clock::now() + 10s;; std::this_thread::sleep_for(500us)) {
    Result<Descriptor> turn = unix_socket::claim(SOCK_DGRAM, names_.of(thing));
    if (turn || turn.error().value != EADDRINUSE) return turn;
    if (Clock::now() >= give_up)
      return inspect::refuse(EBUSY, "ibv_open_xrcd: another process has stopped while opening it");
  }
}

}  // namespace weft::xrc
