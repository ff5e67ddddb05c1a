// Seeded traffic in both directions over a wire that loses, repeats, reorders and blocks.
#include "harness/pair.hpp"

namespace weft::test {
namespace {

// A region holds its node's own buffers, then the places that the peer aims at, then a counter.
constexpr std::uint32_t slots = 12;
constexpr std::uint32_t slot_size = 5 * mtu;
constexpr std::uint32_t targets = slots * slot_size;
constexpr std::uint32_t counter = 2 * targets;

/// One node, and what the current round must leave it with.
struct Side {
  Node& node;
  Bytes memory{};
  std::deque<Work> to_post{};
  std::deque<Work> to_receive{};
  std::size_t sends = 0;
  std::size_t receives = 0;
};

class RandomWalk : public Pair, public testing::WithParamInterface<int> {
 protected:
  void plan(Side& from, Side& to) {
    from.sends = 1 + dice.below(slots);
    for (std::uint32_t slot = 0; slot < from.sends; ++slot) {
      Work work{dice.one_of({IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
                             IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}),
                dice.percent(30) ? dice.below(6) * mtu : dice.below(slot_size), slot * slot_size,
                targets + slot * slot_size, dice.percent(10) ? unsigned{IBV_SEND_FENCE} : 0};
      if (verbs::is_atomic(work.opcode)) {
        work = {work.opcode, 8, work.local, counter, work.flags, dice.next()};
      }
      predict(work, &from.memory[work.local], &to.memory[work.remote]);
      from.to_post.push_back(work);
      if (work.opcode == IBV_WR_SEND || work.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        to.to_receive.push_back(work);
      }
    }
    to.receives = to.to_receive.size();
  }

  static void predict(const Work& work, std::byte* local, std::byte* remote) {
    if (!verbs::fetches(work.opcode)) {
      std::memcpy(remote, local, work.length);
      return;
    }
    std::memcpy(local, remote, work.length);
    if (verbs::is_atomic(work.opcode)) {
      *reinterpret_cast<std::uint64_t*>(remote) += work.compare_add;
    }
  }

  void act(Side& side) {
    if (!side.to_post.empty() && dice.percent(50)) {
      side.node.post(side.to_post.front());
      side.to_post.pop_front();
    }
    if (!side.to_receive.empty() && dice.percent(10)) {
      side.node.post_receive(slot_size, side.to_receive.front().remote);
      side.to_receive.pop_front();
    }
  }

  void disturb() {
    std::deque<Packet>& flight = link.in_flight;
    link.packets_per_run = dice.one_of({1U, 1U, 2U, FakeWire::unlimited});
    if (dice.percent(2)) link.room_for_requests = dice.below(3);
    if (dice.percent(2)) link.room_for_responses = dice.below(3);
    if (flight.empty()) {
      link.unblock();
      end_batch();
      if (flight.empty()) clock.tick_until(clock.now() + ack_timeout);
      return;
    }
    if (dice.percent(3)) std::swap(flight.front(), flight[dice.below(flight.size())]);
    if (dice.percent(3)) flight.push_back(flight.front());
    if (dice.percent(3)) {
      flight.pop_front();
    } else {
      deliver_next();
    }
    if (dice.percent(50)) end_batch();
    if (dice.percent(1)) clock.tick_until(clock.now() + ack_timeout);
  }

  /// Whether all the completions have come. One too many would never let the round end.
  static bool collect(Side& side) {
    const Statuses sent = side.node.sent();
    const Statuses received = side.node.received();
    EXPECT_EQ(sent, successes(sent.size()));
    EXPECT_EQ(received, successes(received.size()));
    side.sends -= sent.size();
    side.receives -= received.size();
    return side.sends == 0 && side.receives == 0;
  }

  void play_round() {
    std::array sides{Side{alice}, Side{bob}};
    for (Side& side : sides) {
      dice.fill(side.node.memory(0, counter));
      side.memory = copy_of(side.node.memory());
    }
    plan(sides[0], sides[1]);
    plan(sides[1], sides[0]);
    constexpr int most_steps = 20'000;
    for (int step = 0, finished = 0; finished != 2; ++step) {
      ASSERT_TRUE(step < most_steps && !HasFailure()) << link.trace();
      disturb();
      finished = 0;
      for (Side& side : sides) {
        act(side);
        finished += collect(side) ? 1 : 0;
      }
    }
    for (Side& side : sides) ASSERT_TRUE(same(side.node.memory(), side.memory)) << link.trace();
    link.trace();
  }

  Dice dice{static_cast<std::uint64_t>(GetParam())};
};

TEST_P(RandomWalk, EveryByteAndCompletionArrivesOnceAndInOrder) {
  link.like_a_network = GetParam() % 2 == 1;
  connect({.read_depth = dice.one_of<std::uint8_t>({1, 2, 4, 16})});
  for (int round = 0; round < 30 && !HasFailure(); ++round) play_round();
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomWalk, testing::Range(0, 40));

}  // namespace
}  // namespace weft::test
