// Which engine gets which objects. Needs the control lock, unless it says otherwise.
#pragma once

#include <initializer_list>

#include "base/locks.hpp"
#include "verbs/engine_core.hpp"
#include "verbs/transport.hpp"

namespace weft::verbs {

/// There are few, and further groups share them, so that descriptors and rings do not grow with
/// CQs.
class Engines : Pinned {
 public:
  Engines(Backend& backend, Locks& locks) : backend_(backend), locks_(locks) {}

  /// Whatever can reach the queues of any group joins this one: windows, XRC and multicast.
  EngineCore& first() { return count_ == 0 ? add() : *all_[0]; }
  /// Puts the members that are not null into one group, which is that of `anchor` if there is one.
  EngineCore& join(std::initializer_list<Member*> members, EngineCore* anchor);
  void merge(EngineCore& one, EngineCore& other);
  /// From now on there is one group, under the control lock, for features that need one view of
  /// all.
  void unify();
  /// No further ones are made beyond `count`.
  void limit_to(std::size_t count) { most_ = std::clamp<std::size_t>(count, 1, most_engines); }
  bool unified() const { return unified_; }

  /// Needs no lock, and takes none.
  template <class Visitor>
  void for_each(Visitor visit) const {
    for (std::uint32_t index = 0; index < count_.load(std::memory_order_acquire); ++index)
      visit(*all_[index]);
  }
  /// Returns once neither a peer nor an engine is using what it had found under `key`.
  void revoke(std::uint32_t key) const;

 private:
  EngineCore& add();
  EngineCore& least_loaded();

  Backend& backend_;
  Locks& locks_;
  std::array<EngineCore*, most_engines> all_{};
  std::atomic<std::uint32_t> count_{0};
  std::size_t most_ = most_engines;
  bool unified_ = false;
};

}  // namespace weft::verbs
