// Access that is taken away while it is in use. When the call returns, no byte may change.

#include <thread>

#include "harness/pair.hpp"
#include "harness/seccomp.hpp"

namespace suite {
namespace {

/// Bob writes into Alice's memory, one request at a time, until one fails.
struct Revoke : Pair {
  using Action = std::function<void(const Buffer&)>;

  void expect_writes_to_end(ibv_wc_status status, const Action& revoke) {
    for (const std::size_t size : {8UL, 20 * kib, 2 * mib}) {
      SCOPED_TRACE(testing::Message() << size << " bytes");
      connect(status == IBV_WC_RETRY_EXC_ERR ? impatient : QpOptions{});
      const Buffer landing = alice.buffer(size);
      const auto writer = bob.start([=](Node& self) {
        const Buffer out = self.buffer(size).fill(1);
        while (true) {
          self.post(write_of(out, landing));
          const ibv_wc_status result = next_completion(self.send_cq).status;
          if (result != IBV_WC_SUCCESS) return result;
        }
      });
      for (int i = 0; i < 5; ++i) {
        landing.first(8).clear();
        wait_until([&] { return landing.word() != 0; }, "Bob's writes");
      }
      revoke(landing);
      landing.clear();
      bob.resume();
      // On iWARP the WRITE that was refused has completed already.
      if (is_iwarp()) allow_explanations();
      EXPECT_EQ(writer.get(), is_iwarp() ? IBV_WC_WR_FLUSH_ERR : status);
      EXPECT_TRUE(landing.is_blank());
    }
  }
};

SCENARIO(Revoke, ByDeregistering) {
  expect_writes_to_end(IBV_WC_REM_ACCESS_ERR,
                       [&](const Buffer& landing) { alice.destroy(landing.mr); });
}

SCENARIO(Revoke, ByDeregisteringWhileTheWriterIsStopped) {
  for (int round = 0; round < 3; ++round) {
    expect_writes_to_end(IBV_WC_REM_ACCESS_ERR, [&](const Buffer& landing) {
      bob.stop();
      alice.destroy(landing.mr);
    });
  }
}

/// The calling thread finds no file from now on, as in an empty root, which would take privileges.
void lose_all_files() {
  EXPECT_TRUE(forbid_calls(SYS_openat, SYS_readlinkat, ENOENT));
  expect_null(std::fopen("/proc/self/stat", "r"), ENOENT);
}

SCENARIO(Revoke, ByDeregisteringWhereProcIsMissing) {
  for (int round = 0; round < 3; ++round) {
    expect_writes_to_end(IBV_WC_REM_ACCESS_ERR, [&](const Buffer& landing) {
      // A copy that is under way reaches the end last.
      const Buffer end = landing.after(landing.size - 8);
      std::thread([&] {
        lose_all_files();
        alice.destroy(landing.mr);
        end.clear();
      }).join();
      expect_steady([&] { return end.is_blank(); }, std::chrono::milliseconds(2));
    });
  }
}

SCENARIO(Revoke, ByChangingTheRegionsRights) {
  expect_writes_to_end(IBV_WC_REM_ACCESS_ERR, [&](const Buffer& landing) {
    ok(ibv_rereg_mr(landing.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                    IBV_ACCESS_LOCAL_WRITE));
  });
}

SCENARIO(Revoke, ByChangingTheQueuePairsRights) {
  expect_writes_to_end(IBV_WC_REM_INV_REQ_ERR, [&](const Buffer&) {
    ok(Transition{{.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS}.apply(alice.qp));
  });
}

SCENARIO(Revoke, ByEndingTheQueuePairInAnyWay) {
  expect_writes_to_end(IBV_WC_RETRY_EXC_ERR, [&, way = 0](const Buffer&) mutable {
    if (way == 0) ok(move_to(alice.qp, IBV_QPS_ERR));
    if (way == 1) ok(move_to(alice.qp, IBV_QPS_RESET));
    if (way == 2) alice.destroy(alice.qp);
    ++way;
  });
}

SCENARIO(Revoke, EndsRepeatedReads) {
  connect();
  bob.fill(target, 1);
  for (int i = 0; i < 20; ++i) alice.perform(read_of(sink.first(8), target));
  bob.deregister(target);
  bob.fill(target, 2);
  alice.perform(read_of(sink.first(8), target), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(sink.first(8).holds(1));
  expect_explanation({hex(target.rkey)});
}

SCENARIO(Revoke, IsNotUndoneByRegisteringTheSameMemoryAgain) {
  connect();
  warm_up(target);
  bob.deregister(target);
  const Buffer again = bob([memory = target](Node& self) { return self.enroll(memory); });
  EXPECT_NE(again.rkey, target.rkey);
  alice.perform(write_of(source.first(8), target), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(bob.is_blank(target));
}

SCENARIO(Revoke, RepeatedAccessGrantsNothingBeyondTheRegion) {
  const Buffer pages = bob([](Node& self) { return self.map(room); });
  const Buffer part = bob([=](Node& self) {
    return self.enroll(pages.first(100), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  });
  for (const Work& work : {write_of(source.first(101), part), read_of(sink.first(8), part)}) {
    connect();
    warm_up(part);
    alice.perform(work, IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(bob.is_blank(pages));
  }
}

SCENARIO(Revoke, ASourceIsNotReadAfterItWasDeregistered) {
  allow_explanations();
  for (const std::size_t size : {1 * kib, 4 * mib}) {
    connect();
    const Buffer out = alice.buffer(size).fill(1);
    const Buffer in = bob.buffer(size);
    alice.post(send_of(out));  // waits for a receive
    alice.destroy(out.mr);
    out.fill(2);
    bob.receive(in);
    // A copy that was already on its way may still be delivered.
    const ibv_wc_status status = next_completion(alice.send_cq).status;
    EXPECT_TRUE(status == IBV_WC_LOC_PROT_ERR || (status == IBV_WC_SUCCESS && bob.holds(in, 1)))
        << ibv_wc_status_str(status);
    EXPECT_FALSE(bob.holds(in.first(64), 2));
  }
}

SCENARIO(Revoke, APostedReceiveIsNotWrittenAfterItWasDeregistered) {
  connect();
  bob.receive(target);
  bob.deregister(target);
  alice.perform(send_of(source), IBV_WC_REM_OP_ERR);
  bob.received(IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(bob.is_blank(target));
}

}  // namespace
}  // namespace suite
