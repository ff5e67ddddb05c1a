#include "abi/sysfs/listing.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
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

DIR* enlist(Listing* listing) {
  for (Slot& slot : slots) {
    Listing* vacant = nullptr;
    if (slot.compare_exchange_strong(vacant, listing)) return reinterpret_cast<DIR*>(&slot);
  }
  return nullptr;
}

/// Empty unless the view adds to the folder.
std::vector<Entry> entries_with_grafts(DIR* real, int descriptor) {
  // /sys and /dev are on no disk, which spares most other folders the next call.
  struct stat status {};
  if (syscall(SYS_newfstatat, descriptor, "", &status, AT_EMPTY_PATH) != 0 ||
      major(status.st_dev) != 0)
    return {};
  const std::string path = real_path_of(descriptor);
  std::vector<Entry> entries;
  for (const std::string_view graft : grafts) {
    if (parent_of(graft) != path) continue;
    entries.push_back({std::string(name_of(graft)),
                       path == "/sys/class/misc" ? Kind::link : Kind::folder, inode_of(graft)});
  }
  if (entries.empty()) return {};
  while (const dirent* const record = WEFT_NEXT_AS(dirent * (DIR*), "readdir")(real)) {
    if (std::ranges::count(entries, record->d_name, &Entry::name) == 0)
      entries.push_back({record->d_name, static_cast<Kind>(record->d_type), record->d_ino});
  }
  return entries;
}

}  // namespace

dirent record_of(const Entry& entry) noexcept {
  dirent record{};
  record.d_ino = entry.inode;
  record.d_reclen = sizeof record;
  record.d_type = static_cast<unsigned char>(entry.kind);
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
  if (DIR* const stream = enlist(listing)) return stream;
  delete listing;
  return failing<DIR*>(EMFILE);
}

DIR* with_grafts(DIR* real) noexcept {
  if (real == nullptr) return nullptr;
  const KeepErrno keep;
  try {
    const int descriptor = WEFT_NEXT_AS(int(DIR*), "dirfd")(real);
    std::vector<Entry> entries = entries_with_grafts(real, descriptor);
    if (entries.empty()) return real;
    auto* const listing = new Listing{descriptor, std::move(entries), real};
    if (DIR* const stream = enlist(listing)) return stream;
    delete listing;
  } catch (const std::bad_alloc&) {
    // The folder is listed as it really is.
  }
  WEFT_NEXT_AS(void(DIR*), "rewinddir")(real);
  return real;
}

void Listing::rewind() noexcept try {
  position = 0;
  if (real == nullptr) return;
  WEFT_NEXT_AS(void(DIR*), "rewinddir")(real);
  entries = entries_with_grafts(real, descriptor);
} catch (const std::bad_alloc&) {
  // It is listed as it was.
}

Listing* listing_behind(DIR* stream) noexcept {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(stream) - reinterpret_cast<std::uintptr_t>(slots.data());
  return offset < sizeof slots ? slots[offset / sizeof(Slot)].load() : nullptr;
}

int close_listing(DIR* stream) noexcept {
  const NoCancel uninterrupted;
  const std::unique_ptr<Listing> listing(reinterpret_cast<Slot*>(stream)->exchange(nullptr));
  if (listing->real != nullptr) return WEFT_NEXT_AS(int(DIR*), "closedir")(listing->real);
  return close(listing->descriptor);
}

}  // namespace weft::abi::sysfs
