// Work to do later, queued without allocating.
#pragma once

#include <functional>
#include <utility>

#include "base/pinned.hpp"

namespace weft {

class ListNode : Pinned {
 public:
  ListNode() = default;
  ~ListNode() { unlink(); }

  bool linked() const { return next_ != this; }
  void unlink() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  friend class TaskList;
  ListNode* previous_ = this;
  ListNode* next_ = this;
};

/// On at most one list; destroying it takes it off.
class Task : public ListNode {
 public:
  explicit Task(std::function<void()> action) : action_(std::move(action)) {}

 private:
  friend class TaskList;
  std::function<void()> action_;
};

class TaskList {
 public:
  bool empty() const { return !ends_.linked(); }

  /// A task that already waits keeps its place.
  void add(Task& task) {
    if (task.linked()) return;
    task.previous_ = ends_.previous_;
    task.next_ = &ends_;
    ends_.previous_->next_ = &task;
    ends_.previous_ = &task;
  }

  /// The list must not be empty.
  void run_first() {
    auto* const task = static_cast<Task*>(ends_.next_);
    task->unlink();
    task->action_();
  }

  /// Also runs the tasks that are added meanwhile.
  void run_all() {
    while (!empty()) [[unlikely]] {
        run_first();
      }
  }

 private:
  ListNode ends_;
};

}  // namespace weft
