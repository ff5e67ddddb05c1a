// The program's fork handlers and threads work as they do beside a library that has none.

#include <sys/socket.h>

#include <thread>

#include "harness/cm.hpp"
#include "harness/pair.hpp"
#include "harness/process_life.hpp"

namespace suite {
namespace {

void expect_loop_to_work(Node& node) {
  const Buffer landing = node.buffer(Pair::room);
  node.receive(landing);
  node.perform(send_of(node.buffer(landing.size).fill(2)));
  node.received();
  EXPECT_TRUE(landing.holds(2));
}

struct AtFork : RcPair {
  /// The handler waits for a thread that is about to call verbs.
  void fork_with_a_lock(const ForkHandlers*& slot) {
    const auto work = [&] {
      alice.destroy(alice.buffer(room).mr);
      expect_delivery();
    };
    fork_while_locked(work,
                      [&](const ForkHandlers& handlers) { fork_with(slot, handlers, [] {}); });
  }

  void fork_with_verbs_in_the_parent(const ForkHandlers*& slot) {
    int calls = 0;
    const auto work = [&] {
      alice.destroy(alice.buffer(room).mr);
      expect_every_transfer();
      ++calls;
    };
    fork_with(slot, {work, work, {}}, [] {});
    EXPECT_EQ(calls, 2);
  }

  /// What the handler makes must outlast the handlers that follow it.
  void fork_with_verbs_in_the_child(const ForkHandlers*& slot) {
    Node* fresh = nullptr;
    const auto open = [&] {
      limit_lifetime();
      fresh = new Node;
      fresh->loop_back();
      expect_loop_to_work(*fresh);
    };
    fork_with(slot, {{}, {}, open}, [&] { expect_loop_to_work(*fresh); });
  }

  static void fork_with(const ForkHandlers*& slot, const ForkHandlers& handlers,
                        const std::function<void()>& in_child) {
    slot = &handlers;
    const pid_t child = fork_child(in_child);
    slot = nullptr;
    expect_success_of(child);
  }

  AtFork() { warm_up(target); }
  ~AtFork() { expect_every_transfer(); }
};

SCENARIO(AtFork, EarlyHandlerMayTakeALock) { fork_with_a_lock(early_handlers); }
SCENARIO(AtFork, LateHandlerMayTakeALock) { fork_with_a_lock(late_handlers); }
SCENARIO(AtFork, EarlyHandlersMayCallVerbs) { fork_with_verbs_in_the_parent(early_handlers); }
SCENARIO(AtFork, LateHandlersMayCallVerbs) { fork_with_verbs_in_the_parent(late_handlers); }
SCENARIO(AtFork, ChildsEarlyHandlerMayCallVerbs) { fork_with_verbs_in_the_child(early_handlers); }
SCENARIO(AtFork, ChildsLateHandlerMayCallVerbs) { fork_with_verbs_in_the_child(late_handlers); }

SCENARIO(AtFork, ChildWorksWhateverAnotherThreadWasDoing) {
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      ok(ibv_dereg_mr(try_register(alice.pd, sink.data, sink.size, full_access)));
      alice.perform(write_of(source, target));
    }
  });
  for (int round = 0; round < 10; ++round) {
    expect_success_of(fork_child([] {
      limit_lifetime();
      Node fresh;
      fresh.loop_back();
      expect_loop_to_work(fresh);
    }));
  }
}

/// A second line to Bob, which reaches its end when his process does.
struct SecondLine {
  std::array<int, 2> ends{};

  SecondLine() { ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data())); }
};

struct LastThread : SecondLine, Pair {
  /// Serves lambdas in Bob's process once his main thread has gone.
  Remote<Node*> worker{Control{ends[0]}};

  LastThread() { close(ends[1]); }

  void leave_bob_to_a_worker() {
    std::ignore = bob.start([line = Control{ends[1]}](Node& self) {
      std::thread([line, node = &self, main = pthread_self()] {
        ok(pthread_join(main, nullptr));
        line.put(node);
        Remote<Node*>::serve(line);
      }).detach();
      end_main_thread();
    });
    worker([node = Control{ends[0]}.take<Node*>()](Node*& self) { self = node; });
  }

  void expect_bob_to_end() {
    wait_readable(ends[0]);
    bob.wait_for_exit();
  }

  void end_worker() {
    ok(shutdown(ends[0], SHUT_WR));
    expect_bob_to_end();
  }
};

SCENARIO(LastThread, EndsTheProcessThoughAConnectionIsOpen) {
  connect();
  expect_delivery();
  std::ignore = bob.start([](Node&) { end_main_thread(); });
  expect_bob_to_end();
}

SCENARIO(LastThread, EndsTheProcessAfterItHasUsedRdmaCm) {
  leave_bob_to_a_worker();
  worker([](Node*&) { CmNode().listen(); });
  end_worker();
}

SCENARIO(LastThread, KeepsAConnectionThatTheMainThreadMade) {
  connect({.timeout = 22, .retry_cnt = 0});
  warm_up(target);
  expect_every_transfer();
  leave_bob_to_a_worker();
  worker([out = target, in = sink](Node*& self) { self->perform(write_of(out.fill(2), in)); });
  EXPECT_TRUE(sink.holds(2));
  const Buffer fresh = worker([](Node*& self) {
    const Buffer buffer = self->buffer(room);
    self->receive(buffer);
    return buffer;
  });
  alice.perform(send_of(source.fill(3)));
  worker([](Node*& self) { self->received(); });
  alice.perform(read_of(sink, fresh));
  EXPECT_TRUE(sink.holds(3));
  alice.perform(write_of(source.fill(4), target));
  alice.perform(read_of(sink, target));
  EXPECT_TRUE(sink.holds(4));
  end_worker();
}

SCENARIO(LastThread, OpensAndClosesTheDeviceWithoutTheMainThread) {
  leave_bob_to_a_worker();
  worker([](Node*& self) { std::destroy_at(self); });
  for (int round = 0; round < 3; ++round) {
    worker([](Node*&) {
      Node fresh;
      fresh.loop_back();
      expect_loop_to_work(fresh);
    });
  }
  end_worker();
}

}  // namespace
}  // namespace suite
