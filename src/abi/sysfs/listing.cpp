#include "abi/sysfs/listing.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <new>

#include "abi/sysfs/interpose.hpp"
#include "base/no_cancel.hpp"

namespace weft::abi::sysfs {
namespace {

// A stream of ours is the address of a slot, so one comparison tells it from libc's. There is no
// lock for `fork` to catch in a bad state. Our limit: this many open at once.
using Slot = std::atomic<Listing*>;
constinit std::array<Slot, 1024> slots{};

}  // namespace

dirent record_of(const Entry& entry) noexcept {
  dirent record{};
  record.d_ino = entry.inode;
  record.d_reclen = sizeof record;
  record.d_type = entry.kind == Kind::folder ? DT_DIR : entry.kind == Kind::file ? DT_REG : DT_CHR;
  entry.name.copy(record.d_name, sizeof record.d_name - 1);
  return record;
}

dirent* Listing::next() noexcept {
  if (position >= entries.size()) return nullptr;
  current = record_of(entries[position++]);
  current.d_off = static_cast<off_t>(position);
  return &current;
}

DIR* open_listing(Node& node, int descriptor) noexcept {
  if (node.kind != Kind::folder) return failing<DIR*>(ENOTDIR);
  auto* const listing = new (std::nothrow) Listing{descriptor, std::move(node.entries)};
  if (listing == nullptr) return failing<DIR*>(ENOMEM);
  for (Slot& slot : slots) {
    Listing* vacant = nullptr;
    if (slot.compare_exchange_strong(vacant, listing)) return reinterpret_cast<DIR*>(&slot);
  }
  delete listing;
  return failing<DIR*>(EMFILE);
}

Listing* listing_behind(DIR* stream) noexcept {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(stream) - reinterpret_cast<std::uintptr_t>(slots.data());
  return offset < sizeof slots ? slots[offset / sizeof(Slot)].load() : nullptr;
}

int close_listing(DIR* stream) noexcept {
  const NoCancel uninterrupted;
  const std::unique_ptr<Listing> listing(reinterpret_cast<Slot*>(stream)->exchange(nullptr));
  return close(listing->descriptor);
}

}  // namespace weft::abi::sysfs
