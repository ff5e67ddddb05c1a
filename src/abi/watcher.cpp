#include "abi/watcher.hpp"

#include "abi/library.hpp"
#include "abi/preload/hooks.hpp"
#include "pin/eviction.hpp"
#include "pin/page_counts.hpp"

namespace weft::abi {
namespace {

using pin::Eviction;
using pin::Span;
using preload::Forward;
using preload::Loss;

/// The lock, unless the hook has been reached from under it, through the allocator.
class HookLock : Pinned {
 public:
  HookLock() : nested_(is_nested()) { lock(); }
  ~HookLock() {
    unlock();
    errno = error_;
  }
  /// Keeps the errno of `call`.
  std::uintptr_t run(Forward call) {
    errno = error_;
    const std::uintptr_t result = call();
    error_ = errno;
    return result;
  }
  /// A registration cache behind the call may deregister from it.
  std::uintptr_t run_unlocked(Forward call) {
    unlock();
    const std::uintptr_t result = run(call);
    lock();
    return result;
  }

 private:
  static bool is_nested() {
    prepare_to_lock();
    return library.mutex.is_held_by_caller();
  }
  void lock() const {
    if (!nested_) library.mutex.lock();
  }
  void unlock() const {
    if (!nested_) library.mutex.unlock();
  }

  int error_ = errno;
  NoCancel guard_;
  bool nested_;
};

// Peers know shared pages by their address, so none may stay shared while that changes.
void unshare(Span pages) {
  if (library.session != nullptr)
    library.session->adapter->sharing().unshare(pages.start, pages.end);
}

class AdapterWatcher final : public preload::Watcher {
 public:
  bool is_pinned(Span span) const override { return pin::page_counts.any(span); }

  void replace(Span pages, Loss loss, Span kept, Forward call) override {
    HookLock held;
    if (!is_pinned(pages)) return (void)held.run_unlocked(call);
    std::array<std::byte, 16> kept_bytes{};
    std::copy_n(static_cast<std::byte*>(kept.data()), kept.length(), kept_bytes.begin());
    unshare(pages);
    Eviction eviction(pin::table(), pages,
                      loss == Loss::contents ? Eviction::Way::copy : Eviction::Way::move);
    std::copy_n(kept_bytes.begin(), kept.length(), static_cast<std::byte*>(kept.data()));
    if (held.run_unlocked(call) == Forward::failed) {
      eviction.undo();
    } else if (loss == Loss::private_pages) {
      eviction.undo_where_shared();
    }
    eviction.finish();
  }

  // Nobody knows where the pages are until the call returns, so it runs under the lock.
  void move(Span pages, Forward call) override {
    HookLock held;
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
    if (!is_pinned(pages)) return (void)held.run_unlocked(call);
    pin::table().shield(pages, protection);
    if (held.run(call) != Forward::failed) pin::table().unshield(pages, protection);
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

bool is_in_file(Span span) { return &weft_hooks != nullptr && weft_hooks.is_in_file(span); }

void release_heap() {
  if (&weft_hooks != nullptr) weft_hooks.release_heap();
}

}  // namespace weft::abi
