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
  template <class Node>
  friend class List;
  ListNode* previous_ = this;
  ListNode* next_ = this;
};

class Task : public ListNode {
 public:
  explicit Task(std::function<void()> action) : action_(std::move(action)) {}

 private:
  friend class TaskList;
  std::function<void()> action_;
};

/// A node is on at most one list, and destroying it takes it off.
template <class Node>
class List {
 public:
  bool empty() const { return !ends_.linked(); }
  Node& front() const { return *static_cast<Node*>(ends_.next_); }

  // A node that is on a list already keeps its place.
  void add(Node& node) { insert(node, ends_); }
  void add_first(Node& node) { insert(node, *ends_.next_); }

  /// `visit` may take its node off.
  template <class Visit>
  void for_each(Visit visit) {
    for (ListNode* node = ends_.next_; node != &ends_;)
      visit(*static_cast<Node*>(std::exchange(node, node->next_)));
  }

 private:
  static void insert(ListNode& node, ListNode& before) {
    if (node.linked()) return;
    node.previous_ = before.previous_;
    node.next_ = &before;
    before.previous_->next_ = &node;
    before.previous_ = &node;
  }

  ListNode ends_;
};

class TaskList : public List<Task> {
 public:
  /// The list must not be empty.
  void run_first() {
    Task& task = front();
    task.unlink();
    task.action_();
  }

  /// Also runs the tasks that are added meanwhile.
  void run_all() {
    while (!empty()) [[unlikely]] {
        run_first();
      }
  }
};

}  // namespace weft
