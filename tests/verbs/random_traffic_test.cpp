// Both sides play a seeded mix of operations at once, and check each against a model.

#include <deque>
#include <random>

#include "harness/pair.hpp"

namespace suite {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr std::size_t window_size = 512 * kib;
constexpr std::size_t step_count = 1000;
constexpr std::size_t most_outstanding = 24;

enum class Kind { send, write, write_with_immediate, read, fetch_add, compare_swap };

struct Step {
  Kind kind;
  std::size_t size;
  std::size_t remote_offset;
  std::size_t local_offset;  ///< in the requester's arena, and for a SEND in the receiver's
  bool is_inline;
  bool is_signaled;

  bool fetches() const { return kind >= Kind::read; }
  bool needs_receive() const { return kind == Kind::send || kind == Kind::write_with_immediate; }
};

std::vector<Step> make_script(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Step> script;
  for (std::size_t used = 0; script.size() < step_count;) {
    Step step{.kind = static_cast<Kind>(random() % 6), .local_offset = used};
    const bool is_atomic = step.kind >= Kind::fetch_add;
    const std::size_t scale = std::size_t{1} << (random() % 18);
    step.size = is_atomic ? 8 : random() % scale;
    step.remote_offset = random() % (window_size - step.size) / (is_atomic ? 8 : 1);
    if (is_atomic) step.remote_offset *= 8;
    step.is_inline = !step.fetches() && step.size <= 64 && random() % 2 == 0;
    step.is_signaled = random() % 3 == 0 || script.size() % 8 == 7;
    used += (step.size + 7) / 8 * 8;
    script.push_back(step);
  }
  return script;
}

std::size_t arena_size(const std::vector<Step>& script) {
  return script.back().local_offset + script.back().size + 8;
}

/// Plays one script against the peer's window, which nobody else changes.
class Requester {
 public:
  Requester(Node& node, unsigned seed, const Buffer& window)
      : node_(node), script_(make_script(seed)), window_(window) {}

  void play() {
    std::mt19937 random(step_count);
    for (std::size_t index = 0; index < script_.size(); ++index) {
      // Mostly a full pipeline, and now and then an empty one.
      const bool can_drain = index > 0 && script_[index - 1].is_signaled;
      const std::size_t allowed = can_drain && random() % 4 == 0 ? 0 : most_outstanding;
      while (outstanding_.size() > allowed) complete_some();
      post(index);
    }
    while (!outstanding_.empty()) complete_some();
    const Buffer copy = node_.buffer(window_size);
    node_.perform(read_of(copy, window_));
    EXPECT_TRUE(copy.bytes() == model_.bytes());
  }

 private:
  struct Outstanding {
    std::size_t index;
    Bytes fetched;  ///< what the model says that it will bring back
  };

  Buffer local(const Step& step) const { return arena_.slice(step.local_offset, step.size); }

  /// Builds the request, and does to the model what it will do to the window.
  Work enact(const Step& step, unsigned index) {
    const Buffer remote = window_.after(step.remote_offset);
    const Buffer modelled = model_.slice(step.remote_offset, step.size);
    switch (step.kind) {
      case Kind::send:
        return send_of(local(step).fill(index));
      case Kind::write:
        modelled.fill(index);
        return write_of(local(step).fill(index), remote);
      case Kind::write_with_immediate:
        modelled.fill(index);
        return write_of(local(step).fill(index), remote).immediate(index);
      case Kind::read:
        return read_of(local(step), remote);
      case Kind::fetch_add:
        modelled.set_word(modelled.word() + index);
        return fetch_add(local(step), remote, index);
      case Kind::compare_swap:
        break;
    }
    const std::uint64_t guess = modelled.word() + index % 2;
    if (guess == modelled.word()) modelled.set_word(index);
    return compare_swap(local(step), remote, guess, index);
  }

  /// Only a fence keeps a request from changing bytes that an earlier one has yet to fetch.
  bool needs_fence(const Step& step) const {
    return std::any_of(outstanding_.begin(), outstanding_.end(), [&](const Outstanding& other) {
      const Step& earlier = script_[other.index];
      return earlier.fetches() && earlier.remote_offset < step.remote_offset + step.size &&
             step.remote_offset < earlier.remote_offset + earlier.size;
    });
  }

  void post(std::size_t index) {
    const Step& step = script_[index];
    Bytes fetched = model_.slice(step.remote_offset, step.fetches() ? step.size : 0).bytes();
    Work work = enact(step, index).id(index);
    if (step.is_inline) work.flag(IBV_SEND_INLINE);
    if (!step.is_signaled) work.unsignaled();
    if (needs_fence(step)) work.flag(IBV_SEND_FENCE);
    node_.post(work);
    outstanding_.push_back({index, std::move(fetched)});
  }

  void complete_some() {
    const std::uint64_t last = node_.sent().wr_id;
    for (; !outstanding_.empty() && outstanding_.front().index <= last; outstanding_.pop_front()) {
      const auto& [index, fetched] = outstanding_.front();
      const Step& step = script_[index];
      EXPECT_EQ(step.is_signaled, index == last) << "step " << index;
      EXPECT_TRUE(!step.fetches() || local(step).bytes() == fetched) << "step " << index;
    }
  }

  Node& node_;
  std::vector<Step> script_;
  Buffer window_;
  Buffer arena_ = node_.buffer(arena_size(script_));
  Buffer model_ = node_.map(window_size);
  std::deque<Outstanding> outstanding_;
};

Buffer post_receives(Node& node, unsigned seed) {
  const std::vector<Step> script = make_script(seed);
  const Buffer arena = node.buffer(arena_size(script));
  for (std::size_t index = 0; index < script.size(); ++index) {
    const Step& step = script[index];
    if (step.needs_receive()) node.receive(arena.slice(step.local_offset, step.size), index);
  }
  return arena;
}

void check_receives(Node& node, unsigned seed, const Buffer& arena) {
  const std::vector<Step> script = make_script(seed);
  for (std::size_t index = 0; index < script.size(); ++index) {
    const Step& step = script[index];
    if (!step.needs_receive()) continue;
    const ibv_wc got = node.received();
    EXPECT_EQ(std::tuple(got.wr_id, got.byte_len), std::tuple(index, step.size));
    const Buffer landing = arena.slice(step.local_offset, step.size);
    EXPECT_TRUE(step.kind == Kind::send ? landing.holds(index) : landing.is_blank()) << index;
  }
}

using RandomTraffic = Pair;

// The seeds are fixed. --gtest_random_seed=N tries others.
SCENARIO(RandomTraffic, InBothDirectionsMatchesAModel) {
  const unsigned first_seed = 8 * GTEST_FLAG_GET(random_seed);
  for (unsigned seed = first_seed; seed < first_seed + 8; seed += 2) {
    SCOPED_TRACE(testing::Message() << "seeds " << seed << " and " << seed + 1);
    connect({.depth = step_count, .reads = 4});
    const Buffer alices_window = alice.buffer(window_size);
    const Buffer bobs_window = bob.buffer(window_size);
    const Buffer alices_inbox = post_receives(alice, seed + 1);
    const Buffer bobs_inbox = bob([=](Node& self) { return post_receives(self, seed); });
    const auto bobs_part = bob.start([=](Node& self) {
      Requester(self, seed + 1, alices_window).play();
      check_receives(self, seed, bobs_inbox);
    });
    Requester(alice, seed, bobs_window).play();
    check_receives(alice, seed + 1, alices_inbox);
    bobs_part.get();
  }
}

}  // namespace
}  // namespace suite
