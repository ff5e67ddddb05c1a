#include "verbs/engines.hpp"

namespace weft::verbs {

EngineCore& Engines::add() {
  const std::uint32_t index = count_;
  all_[index] = &backend_.add_engine(index, locks_.engines[index]);
  count_.store(index + 1, std::memory_order_release);
  return *all_[index];
}

EngineCore& Engines::least_loaded() {
  std::array<std::uint32_t, most_engines> loads{};
  EngineCore* best = &first();
  for_each([&](EngineCore& engine) { loads[engine.leader().index()] += engine.load_; });
  for_each([&](EngineCore& engine) {
    if (loads[engine.leader().index()] < loads[best->index()]) best = &engine.leader();
  });
  return loads[best->index()] == 0 || unified_ || count_ >= most_ ? *best : add();
}

EngineCore& Engines::join(std::initializer_list<Member*> members, EngineCore* anchor) {
  EngineCore* home = anchor;
  for (const Member* const member : members) {
    if (member == nullptr || !member->joined_) continue;
    if (home == nullptr) home = &member->engine();
    merge(*home, member->engine());
  }
  if (home == nullptr) home = &least_loaded();
  for (Member* const member : members) {
    if (member == nullptr || std::exchange(member->joined_, true)) continue;
    const Hold leaving(member->engine().mutex());
    member->engine_ = home;
    ++home->load_;
  }
  return *home;
}

// The lower one leads, so the first engine always does.
void Engines::merge(EngineCore& one, EngineCore& other) {
  EngineCore* leader = &one.leader();
  EngineCore* follower = &other.leader();
  if (leader == follower) return;
  if (follower->index() < leader->index()) std::swap(leader, follower);
  const Hold staying(leader->mutex());
  const Hold leaving(follower->mutex());
  EngineCore* last = nullptr;
  follower->for_each_member([&](EngineCore& member) {
    member.leader_ = leader;
    member.mutex_ = &leader->mutex();
    last = &member;
  });
  last->next_member_ = std::exchange(leader->next_member_, follower);
  leader->on_merged();
}

void Engines::unify() {
  if (std::exchange(unified_, true)) return;
  EngineCore& leader = first();
  for_each([&](EngineCore& engine) { merge(leader, engine); });
  const Hold leaving(leader.mutex());
  for_each([&](EngineCore& engine) { engine.mutex_ = &locks_.control; });
}

// An engine reads keys only under its lock, so having held that is enough.
void Engines::revoke(std::uint32_t key) const {
  for_each([key](EngineCore& engine) {
    const Hold held(engine.mutex());
    engine.revoke(key);
  });
}

}  // namespace weft::verbs
