// What all verbs objects share: a context, users that keep them alive, and asynchronous events.
#pragma once

#include <infiniband/verbs.h>

#include <utility>

#include "base/event_queue.hpp"
#include "verbs/engine_core.hpp"

namespace weft::verbs {

struct Device;
struct Port;
class Object;

struct AsyncEvent {
  ibv_event_type type;
  Object* subject;  // null for an event of the port or the device
};

/// One opening of a device. It outlives its objects.
class Context : Pinned {
 public:
  Context(Device& device, const Port& port, EventTokens tokens);
  ~Context();

  Device& device() const { return device_; }
  const Port& port() const { return port_; }
  EventQueue<AsyncEvent>& events() { return events_; }

 private:
  Device& device_;
  const Port& port_;
  EventQueue<AsyncEvent> events_;
};

class Object : Pinned {
 public:
  explicit Object(Context& context) : context_(context), device_(context.device()) {}
  virtual ~Object() = default;

  Context& context() const { return context_; }
  Device& device() const { return device_; }
  const Port& port() const { return context_.port(); }
  std::uint32_t users() const { return users_; }

  /// The engine that can touch it, whose lock its destruction needs. Null if there is none.
  virtual EngineCore* guardian() const { return nullptr; }

  /// Drops the events about this object that the program has not read.
  virtual void withdraw_events() {
    if (!raised_) return;
    context_.events().remove_if([this](const AsyncEvent& event) { return event.subject == this; });
  }

  /// The C structure by which the program knows this object.
  void* face = nullptr;
  /// Events that the program has read and not acknowledged. Destruction waits for them.
  std::atomic<std::uint32_t> unacknowledged{0};

 protected:
  [[gnu::cold, gnu::noinline]] void raise(ibv_event_type type) {
    raised_ = true;
    context_.events().push({type, this});
  }

 private:
  template <class T>
  friend class Use;

  Context& context_;
  Device& device_;
  std::uint32_t users_ = 0;
  bool raised_ = false;
};

/// Keeps an object's engine away from it, if it has one. Needs the control lock.
class Custody {
 public:
  explicit Custody(const Object& object) {
    if (EngineCore* const engine = object.guardian()) visit_.emplace(*engine);
  }

 private:
  std::optional<Visit> visit_;
};

/// A pointer to a parent, which cannot be destroyed meanwhile.
template <class T>
class Use {
 public:
  Use() = default;
  explicit Use(T* parent) : parent_(parent) {
    if (parent_ != nullptr) ++parent_->users_;
  }
  Use(Use&& other) noexcept : parent_(std::exchange(other.parent_, nullptr)) {}
  Use& operator=(Use other) noexcept {
    std::swap(parent_, other.parent_);
    return *this;
  }
  ~Use() {
    if (parent_ != nullptr) --parent_->users_;
  }

  T* get() const { return parent_; }
  T* operator->() const { return parent_; }
  T& operator*() const { return *parent_; }
  explicit operator bool() const { return parent_ != nullptr; }

 private:
  T* parent_ = nullptr;
};

}  // namespace weft::verbs
