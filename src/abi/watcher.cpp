#include "abi/watcher.hpp"

#include <sys/mman.h>

#include "abi/library.hpp"
#include "abi/preload/hooks.hpp"
#include "base/memory_map.hpp"
#include "pin/eviction.hpp"
#include "pin/forced_copy.hpp"
#include "pin/page_counts.hpp"

namespace weft::abi {
namespace {

using pin::Eviction;
using pin::Span;
using preload::Forward;
using preload::Loss;

/// Stops the control path and every engine, except those that the caller is inside already.
///
/// A hook can be reached from under any lock, through the allocator. Waiting might then be for
/// good, so it gives up, and the program's call fails with ENOMEM and leaves the pages alone.
class HookLock : Pinned {
 public:
  HookLock() {
    prepare_to_lock();
    nested_ = library.locks.caller_holds_any();
    if (!lock(nested_ ? Duration{std::chrono::seconds{1}} : Duration::max())) error_ = ENOMEM;
  }
  ~HookLock() {
    held_.release();
    errno = error_;
  }
  bool has_given_up() const { return given_up_; }

  /// Keeps the errno of `call`.
  std::uintptr_t run(Forward call) {
    errno = error_;
    const std::uintptr_t result = call();
    error_ = errno;
    return result;
  }
  /// A registration cache behind the call may deregister from it.
  std::uintptr_t run_unlocked(Forward call) {
    if (nested_) return run(call);
    held_.release();
    const std::uintptr_t result = run(call);
    lock(Duration::max());
    return result;
  }

 private:
  bool lock(Duration patience) {
    given_up_ = !held_.take(library.locks.control, patience) ||
                !held_.take_engines(library.locks, patience);
    return !given_up_;
  }

  int error_ = errno;
  NoCancel guard_;
  bool nested_;
  bool given_up_ = false;
  LockSet held_;
};

// Peers know shared pages by their address, so none may stay shared while that changes.
void unshare(Span pages) {
  if (library.session != nullptr)
    library.session->adapter->sharing().unshare(pages.start, pages.end);
}

/// None, if they cannot be read.
std::vector<MappedArea> mapped_areas() noexcept try {
  const Result<Descriptor> map = open_memory_map();
  if (!map) return {};
  Result<std::vector<MappedArea>> areas = read_memory_map(*map);
  if (!areas) return {};
  return std::move(*areas);
} catch (const std::bad_alloc&) {
  return {};
}

/// MADV_REMOVE fails at a private mapping, so nothing from there on needs a copy.
Span before_first_private(Span pages) {
  for (const MappedArea& area : mapped_areas()) {
    if (!area.shared && pages.overlaps({area.start, area.end}))
      return {pages.start, std::max(pages.start, area.start)};
  }
  return pages;
}

Eviction::Way way_for(Loss loss) {
  if (loss == Loss::freed_block) return Eviction::Way::copy_for_good;
  return loss == Loss::hole ? Eviction::Way::copy : Eviction::Way::move;
}

constinit std::atomic<bool> mappings_may_be_cut{false};

/// Whether nothing but the kernel's bookkeeping parts the pages into several plain mappings.
bool is_cut(Span pages) {
  int parts = 0;
  for (const MappedArea& area : mapped_areas()) {
    if (pages.empty() || area.start > pages.start || area.end <= pages.start) continue;
    if (area.shared || area.inode != 0 || area.protection != (PROT_READ | PROT_WRITE)) return false;
    pages.start = area.end;
    ++parts;
  }
  return pages.empty() && parts > 1;
}

bool replace_with_copy(Span pages) {
  const std::optional<Span> copy = pin::copy_pages_out(pages);
  if (copy && pin::move_pages_to(*copy, pages.start)) return true;
  if (copy) pin::unmap_pages(*copy);
  return false;
}

class AdapterWatcher final : public preload::Watcher {
 public:
  bool is_pinned(Span span) const override { return pin::page_counts.any(span); }

  void on_freeing(Span block, const char* call) override {
    if (debug::watching()) debug::on_freeing(block, call);
  }

  void replace(Span pages, Loss loss, Span kept, Forward call) override {
    HookLock held;
    if (held.has_given_up()) return;
    if (!is_pinned(pages)) return (void)held.run_unlocked(call);
    std::array<std::byte, 16> kept_bytes{};
    std::copy_n(static_cast<std::byte*>(kept.data()), kept.length(), kept_bytes.begin());
    unshare(pages);
    if (loss == Loss::hole) pages = before_first_private(pages);
    if (pages.empty()) return (void)held.run_unlocked(call);
    Eviction eviction(pin::table(), pages, way_for(loss));
    std::copy_n(kept_bytes.begin(), kept.length(), static_cast<std::byte*>(kept.data()));
    if (held.run_unlocked(call) == Forward::failed) {
      eviction.undo();
    } else if (loss == Loss::private_pages) {
      eviction.undo_where_shared();
    } else if (loss == Loss::shared_pages) {
      eviction.undo_where_private();
    }
    eviction.finish();
  }

  // Nobody knows where the pages are until the call returns, so it runs under the lock.
  void move(Span pages, Forward call) override {
    HookLock held;
    if (held.has_given_up()) return;
    if (!is_pinned(pages)) return (void)held.run_unlocked(call);
    unshare(pages);
    pin::Table& pins = pin::table();
    pins.disturb(pages);
    const std::uintptr_t address = held.run(call);
    if (address != Forward::failed && address != pages.start) {
      pins.relocate(pages, address, 0);
      pages = pages.moved_to(address);
    }
    pins.calm(pages);
  }

  // Under the lock too, so that two threads' calls take effect in the order in which they are
  // noted.
  void protect(Span pages, int protection, Forward call) override {
    HookLock held;
    if (held.has_given_up()) return;
    if (!is_pinned(pages)) return (void)held.run_unlocked(call);
    pin::table().shield(pages, protection);
    if (held.run(call) != Forward::failed) pin::table().unshield(pages, protection);
  }

  void make_private(Span pages) override {
    const HookLock held;
    if (!held.has_given_up()) unshare(pages);
  }

  std::uintptr_t end_of_first_mapping(Span pages) override {
    const HookLock held;
    for (const MappedArea& area : mapped_areas()) {
      if (pages.overlaps({area.start, area.end})) return std::min(area.end, pages.end);
    }
    return pages.end;
  }

  // Pages that have been shared come back as a mapping of their own.
  bool rejoin(Span pages) override {
    if (!mappings_may_be_cut) return false;
    const HookLock held;
    try {
      if (held.has_given_up() || !is_cut(pages)) return false;
      pin::Table& pins = pin::table();
      pins.disturb(pages);
      const bool joined = replace_with_copy(pages);
      pins.calm(pages);
      return joined;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  int highest_descriptor() const override { return Descriptor::highest(); }
  bool may_close(int descriptor) override { return Descriptor::let_program_close(descriptor); }
  void surrender(int descriptor) override { Descriptor::surrender(descriptor); }
};

constinit AdapterWatcher adapter_watcher;

}  // namespace

void attach_to_hooks() {
  if (&weft_hooks != nullptr) weft_hooks.attach(adapter_watcher);
}

void expect_cut_mappings() { mappings_may_be_cut = true; }

bool is_in_file(Span span) { return &weft_hooks != nullptr && weft_hooks.is_in_file(span); }

void release_heap() {
  if (&weft_hooks != nullptr) weft_hooks.release_heap();
}

}  // namespace weft::abi
