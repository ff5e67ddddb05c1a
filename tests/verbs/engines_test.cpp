// Groups of CQs, each with an engine: apart, together, and while they merge.

#include <sched.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <latch>
#include <set>
#include <thread>

#include "harness/pair.hpp"

namespace suite {
namespace {

/// A group of its own, with a QP that is connected to itself.
struct Group : Node {
  explicit Group(ibv_context* shared) : Node(shared) { loop_back(); }

  void exchange(unsigned seed) {
    const Buffer message = from.first(1 + seed * 997 % from.size).fill(seed);
    receive(to);
    perform(send_of(message));
    received();
    EXPECT_TRUE(to.first(message.size).holds(seed));
  }

  Buffer from = buffer(8 * kib);
  Buffer to = buffer(8 * kib);
};

using Engines = Pair;

SCENARIO(Engines, MergeWhileThreadsMakePostPollAndDestroy) {
  constexpr unsigned thread_count = 4;
  std::deque<Group> groups;
  for (unsigned index = 0; index < thread_count; ++index) groups.emplace_back(alice.context);
  std::atomic<unsigned> exchanges{0};
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (Group& group : groups) {
    threads.emplace_back([&](const std::stop_token& stop) {
      for (unsigned seed = 1; !stop.stop_requested(); ++seed) {
        group.exchange(seed);
        if (seed % 8 == 0) Group(alice.context).exchange(seed);
        ++exchanges;
        exchanges.notify_one();
      }
    });
  }
  const auto let_traffic_flow = [&] {
    for (unsigned seen = exchanges, goal = seen + 50; seen < goal; seen = exchanges)
      exchanges.wait(seen);
  };
  // Two pairs first, so that the last step joins groups that have several engines each.
  for (const auto& [one, other] : {std::pair{3, 2}, {0, 1}, {1, 3}}) {
    let_traffic_flow();
    Node(alice.context).make_qp({.send_cq = groups[one].send_cq, .recv_cq = groups[other].recv_cq});
  }
  let_traffic_flow();
}

SCENARIO(Engines, OfThreeThreadsShareARegionThatChangesItsRightsMeanwhile) {
  constexpr unsigned thread_count = 3;
  std::vector<ibv_qp*> qps;
  for (unsigned index = 0; index < thread_count; ++index) {
    ibv_cq* const cq = alice.make_cq(16);
    connect({.send_cq = cq, .recv_cq = cq}, {});
    qps.push_back(alice.qp);
  }
  std::latch done(thread_count);
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (unsigned index = 0; index < thread_count; ++index) {
    threads.emplace_back([&, index] {
      const Buffer result = sink.after(8 * index);
      for (std::uint64_t round = 0; round < 200; ++round) {
        ok(try_post(qps[index], fetch_add(result, target.after(8 * index), 1)));
        expect_completion(qps[index]->send_cq);
        EXPECT_EQ(result.word(), round);
      }
      done.count_down();
    });
  }
  for (unsigned turn = 0; turn < 200 && !done.try_wait(); ++turn) {
    ok(ibv_rereg_mr(sink.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                    turn % 2 == 0 ? unsigned{IBV_ACCESS_LOCAL_WRITE} : full_access));
  }
}

SCENARIO(Engines, OneThatNobodyPollsStillAnswersAnotherOfItsProcess) {
  Node other(alice.context);
  const Buffer remote = other.buffer(kib).fill(7);
  connect_nodes(alice, other);
  alice.perform(read_of(sink.first(kib), remote));
  EXPECT_TRUE(sink.first(kib).holds(7));
}

SCENARIO(Engines, AReceiverHearsEachOfManyGroupsAfterItHasBeenSilent) {
  constexpr unsigned group_count = 24;
  std::vector<ibv_qp*> qps;
  for (unsigned index = 0; index < group_count; ++index) {
    ibv_cq* const cq = alice.make_cq(16);
    connect({.send_cq = cq, .recv_cq = cq}, {});
    for (int round = 0; round < 3; ++round) bob.receive(target, index);
    qps.push_back(alice.qp);
  }
  for (int round = 0; round < 3; ++round) {
    for (unsigned index = 0; index < group_count; ++index) {
      ok(try_post(qps[index], send_of(source.first(16))));
      EXPECT_EQ(bob.received().wr_id, index);
      expect_completion(qps[index]->send_cq);
    }
  }
}

SCENARIO(Engines, QueuePairsBeyondTheFirstSlotOfNumbersWork) {
  constexpr std::size_t count = 17'000;
  ASSERT_GE(alice.device.max_qp, 100'000);
  std::set<std::uint32_t> numbers;
  for (std::size_t index = 0; index < count; ++index)
    numbers.insert(alice.make_qp({.depth = 1, .sges = 1, .inline_size = 0}).qpn);
  EXPECT_EQ(numbers.size(), count);
  connect();
  expect_every_transfer();
}

struct EnginesWithoutADevice {};

SCENARIO(EnginesWithoutADevice, TheirThreadDoesNotInheritTheOpenersCore) {
  cpu_set_t allowed;
  ok(sched_getaffinity(0, sizeof allowed, &allowed));
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ok(sched_setaffinity(0, sizeof one, &one));
  const Node node;
  int free_threads = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    cpu_set_t its;
    if (thread == getpid() || sched_getaffinity(thread, sizeof its, &its) != 0) continue;
    CPU_AND(&its, &its, &allowed);
    free_threads += CPU_EQUAL(&its, &allowed) ? 1 : 0;
  }
  EXPECT_GE(free_threads, 1);
}

}  // namespace
}  // namespace suite
