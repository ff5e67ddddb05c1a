// Several threads in the library at once.

#include <atomic>
#include <thread>

#include "harness/pair.hpp"

namespace suite {
namespace {

constexpr unsigned thread_count = 4;

void on_each_thread(const std::function<void(unsigned)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (unsigned index = 0; index < thread_count; ++index) threads.emplace_back(body, index);
}

void make_use_and_destroy_objects(Node& node, unsigned seed) {
  node.loop_back();
  const Buffer from = node.buffer(20 * kib).fill(seed);
  const Buffer to = node.buffer(20 * kib);
  node.receive(to);
  node.perform(send_of(from));
  node.received();
  EXPECT_TRUE(to.holds(seed));
}

struct ThreadsWithoutADevice {};

SCENARIO(ThreadsWithoutADevice, OpenAndCloseIt) {
  on_each_thread([](unsigned index) {
    for (int round = 0; round < 10; ++round) {
      Node node;
      make_use_and_destroy_objects(node, index);
    }
  });
}

using Threads = Pair;

SCENARIO(Threads, MakeAndDestroyObjectsOnOneContext) {
  on_each_thread([&](unsigned index) {
    for (int round = 0; round < 25; ++round) {
      Node node(alice.context);
      make_use_and_destroy_objects(node, index);
    }
  });
}

SCENARIO(Threads, ShareOneQueuePairAndLoseNoCompletion) {
  constexpr unsigned each = 250;
  connect();
  std::vector<std::atomic<int>> seen(thread_count * each);
  on_each_thread([&](unsigned index) {
    for (unsigned i = 0; i < each; ++i) {
      const unsigned id = index * each + i;
      ++seen.at(alice.perform(fetch_add(sink.after(8 * id), target, 1).id(id)).wr_id);
    }
  });
  std::vector<bool> fetched(seen.size());
  for (std::size_t id = 0; id < seen.size(); ++id) {
    EXPECT_EQ(seen[id], 1);
    fetched.at(sink.after(8 * id).word()) = true;
  }
  EXPECT_EQ(fetched, std::vector<bool>(seen.size(), true));
}

SCENARIO(Threads, EachDriveTheirOwnQueuePairToOnePeer) {
  std::vector<ibv_qp*> qps;
  for (unsigned i = 0; i < thread_count; ++i) {
    connect({.send_cq = alice.make_cq(4)}, {});
    qps.push_back(alice.qp);
  }
  on_each_thread([&](unsigned index) {
    constexpr std::size_t share = room / thread_count;
    const Buffer out = source.slice(index * share, share);
    const Buffer back = sink.slice(index * share, share);
    for (unsigned round = 0; round < 100; ++round) {
      out.fill(index * 1000 + round);
      ok(try_post(qps[index], write_of(out, target.after(index * share)).unsignaled()));
      ok(try_post(qps[index], read_of(back, target.after(index * share))));
      expect_completion(qps[index]->send_cq);
      EXPECT_TRUE(back.holds(index * 1000 + round));
    }
  });
}

}  // namespace
}  // namespace suite
