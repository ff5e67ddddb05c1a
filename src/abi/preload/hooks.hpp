// Where libweft-hooks, which stands in for the C library's memory and closing calls, meets the
// adapter.
//
// They are two libraries because UCX, libfabric and Open MPI patch whichever `munmap` they find
// next among their dependencies. That must be the C library's, and libibverbs is a dependency.
#pragma once

#include <atomic>

#include "pin/span.hpp"

namespace weft::preload {

/// The program's call, to be run once. It says where the pages are by then, or gives nothing if it
/// has failed.
class Forward {
 public:
  static constexpr std::uintptr_t failed = -1;

  template <class Call>
  explicit Forward(Call& call)
      : call_(&call), run_([](void* erased) { return (*static_cast<Call*>(erased))(); }) {}
  std::uintptr_t operator()() const { return run_(call_); }

 private:
  void* call_;
  std::uintptr_t (*run_)(void*);
};

/// What a call does to the pages of a range.
enum class Loss {
  mapping,        // they leave the address space
  private_pages,  // only those that are not shared go
  shared_pages,   // only those that are shared go
  hole,           // they go for all who share them
  freed_block,    // they go later, and the call still needs them
};

/// The adapter's side. Any thread may call it at any time, from inside an allocator too. It keeps
/// the errno of the program's call.
class Watcher {
 public:
  /// Quick, and takes no lock.
  virtual bool is_pinned(pin::Span span) const = 0;
  /// `call` is about to give back a block that has pinned pages.
  virtual void on_freeing(pin::Span block, const char* call) = 0;
  /// `kept` is a few bytes that the call must still find in place.
  virtual void replace(pin::Span pages, Loss loss, pin::Span kept, Forward call) = 0;
  virtual void move(pin::Span pages, Forward call) = 0;
  virtual void protect(pin::Span pages, int protection, Forward call) = 0;
  /// The call that follows needs the pages to be as private as the program made them.
  virtual void make_private(pin::Span pages) = 0;
  /// Where the first mapping among the pages ends, or else where they do.
  virtual std::uintptr_t end_of_first_mapping(pin::Span pages) = 0;
  /// Makes one mapping of pages that the adapter may have cut into several. False if it has not.
  virtual bool rejoin(pin::Span pages) = 0;

  /// No descriptor of the adapter's is above this.
  virtual int highest_descriptor() const = 0;
  /// False for a descriptor that only the adapter knows of.
  virtual bool may_close(int descriptor) = 0;
  /// The descriptor is about to become the program's, whoever had it.
  virtual void surrender(int descriptor) = 0;

 protected:
  ~Watcher() = default;
};

/// The hooks' side.
struct Hooks {
  /// Call it outside any lock. Until then every hook only hands its call on.
  void (*attach)(Watcher& watcher);
  /// Whether any of the span maps a file that could be cut short.
  bool (*is_in_file)(pin::Span span);
  /// Pages have been unpinned.
  void (*release_heap)();
};

}  // namespace weft::preload

/// Its address is null in a process that has not preloaded the hooks.
extern "C" [[gnu::weak, gnu::visibility("default")]] const weft::preload::Hooks weft_hooks;
