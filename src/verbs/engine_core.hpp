// An engine, as the objects that it owns see it.
//
// CQs that queue pairs or SRQs join form a group, and each group has an engine. Threads on
// different engines share nothing. Groups can merge, and their engines then have one lock and one
// leader, but each keeps its queue pairs and its rings, so that nothing in flight is disturbed.
#pragma once

#include "base/formats/device_spec.hpp"
#include "base/mutex.hpp"
#include "base/task.hpp"
#include "inspect/counters.hpp"

namespace weft::verbs {

class QueuePair;

/// A queue pair's place among those that may have sends outstanding.
struct Sender : ListNode {
  explicit Sender(QueuePair& qp) : qp(qp) {}
  QueuePair& qp;
};

/// Needs its lock, unless it says otherwise.
class EngineCore : Pinned {
 public:
  EngineCore(std::uint32_t index, Mutex& mutex) : mutex_(&mutex), index_(index) {}
  virtual ~EngineCore() = default;

  // These need no lock. Only the holder of the control lock can count on the answers to last.
  std::uint32_t index() const { return index_; }
  Mutex& mutex() const { return *mutex_.load(std::memory_order_relaxed); }
  EngineCore& leader() const { return *leader_.load(std::memory_order_relaxed); }

  /// Gives the mutex that it has locked.
  Mutex& lock() const {
    for (;;) {
      Mutex& tried = mutex();
      tried.lock();
      if (&tried == &mutex()) [[likely]] {
        return tried;
      }
      tried.unlock();
    }
  }

  /// Visits the engines of the group that this one leads.
  template <class Visitor>
  void for_each_member(Visitor visit) {
    for (EngineCore* member = this; member != nullptr; member = member->next_member_)
      visit(*member);
  }
  /// Visits the queue pairs that have sends outstanding, however many others there are.
  void for_each_sender(const std::function<void(QueuePair&)>& visit);

  bool has_sends_outstanding();

  /// Takes in all that has arrived by now.
  virtual void catch_up() {}
  /// Returns once no peer of this engine can reach memory directly through `key`.
  virtual void revoke(std::uint32_t /*key*/) {}
  /// The program is about to sleep until an event comes.
  virtual void expect_sleep() {}
  /// This engine leads more than it did.
  virtual void on_merged() {}

 private:
  friend class Engines;
  friend class Member;

  std::atomic<Mutex*> mutex_;
  std::atomic<EngineCore*> leader_{this};
  EngineCore* next_member_ = nullptr;
  std::uint32_t index_;
  std::uint32_t load_ = 0;  // CQs and SRQs; under the control lock

 public:
  /// Work put off to the end of the current call or batch, and done before the lock is released.
  TaskList agenda;
  List<Sender> senders;
  /// What its queue pairs have carried, and what its links have counted apart from them.
  std::array<inspect::Counters, most_devices> port_counters;
  inspect::Counters counters;
};

/// The control path's stay in an engine: it holds the lock, and does what that leaves to be done.
class Visit : Pinned {
 public:
  explicit Visit(EngineCore& engine) : engine_(engine), held_(engine.mutex()) {}
  ~Visit();

 private:
  EngineCore& engine_;
  Hold held_;
};

/// A CQ or an SRQ. Until a queue pair joins it, the first engine looks after it.
class Member : Pinned {
 public:
  explicit Member(EngineCore& first) : engine_(&first) {}
  ~Member() {
    if (joined_) --engine().load_;
  }

  EngineCore& engine() const { return *engine_.load(std::memory_order_acquire); }
  /// As EngineCore::lock().
  Mutex& lock() const {
    for (;;) {
      const EngineCore& tried = engine();
      Mutex& mutex = tried.lock();
      if (&tried == &engine()) [[likely]] {
        return mutex;
      }
      mutex.unlock();
    }
  }
  /// Null if that would mean waiting.
  Mutex* try_lock() const {
    Mutex& tried = engine().mutex();
    if (!tried.try_lock()) return nullptr;
    if (&tried == &engine().mutex()) [[likely]] {
      return &tried;
    }
    tried.unlock();
    return nullptr;
  }

 private:
  friend class Engines;
  std::atomic<EngineCore*> engine_;
  bool joined_ = false;
};

}  // namespace weft::verbs
