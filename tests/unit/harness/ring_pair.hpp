// Two nodes joined by the local link's own channels, on a fake clock.
#pragma once

#include <gtest/gtest.h>

#include "harness/fake_clock.hpp"
#include "harness/node.hpp"
#include "link/local/inbox.hpp"
#include "link/local/outbox.hpp"

namespace weft::test {

/// A node with the sending end of one channel, and the reading end of the other.
class RingEnd final : public transport::Path, transport::Network, transport::DirectPath {
 public:
  RingEnd(FakeClock& clock, std::uint8_t number, const Descriptor& outgoing,
          const Descriptor& incoming)
      : Path({.direct = this}),
        node(clock, *this, number),
        host_{settings_,          instruments_,     *reactor_,    clock,
              node.core.counters, node.core.agenda, &node.engine, &short_path_},
        outbox_(std::make_shared<link::local::Line>(Descriptor{}, nothing_, 0), {}, map(outgoing),
                watched_),
        inbox_(host_, {}, nothing_, map(incoming)) {
    node.posts_in_one_piece = true;
    nature_.lane = &outbox_;
    inbox_.answer_by(&outbox_);
    // So that nobody rings.
    inbox_.announce(link::Attention::serving);
  }

  /// Takes in all that has come, and retries those who wait for room. False if nothing happened.
  bool take_in() {
    const std::uint32_t before = outbox_.frames_position();
    const bool had_frames = inbox_.has_frames();
    inbox_.drain(link::Taker::program);
    TaskList turns;
    waiters_.for_each([&](Task& waiter) {
      waiter.unlink();
      turns.add(waiter);
    });
    turns.run_all();
    return had_frames || outbox_.frames_position() != before;
  }
  transport::Lane& lane() { return outbox_; }
  /// Whether it has ever written a NAK, an ACK or an answer.
  bool has_responded() { return outbox_.responses().position() != 0; }

  Node node;

 private:
  static Mapping map(const Descriptor& memfd) {
    return std::move(*Mapping::of_shared(memfd, sizeof(link::local::Channel)));
  }

  transport::Sent send(const wire::Run& run, const Segments& payload, Task& retry) override {
    return send_datagram({}, run, payload, retry);
  }
  transport::Sent send_datagram(const wire::Route& /*route*/, const wire::Run& run,
                                const Segments& payload, Task& retry) override {
    const transport::Sent sent = outbox_.send(run, payload, nullptr, true);
    if (sent.outcome == transport::Sent::blocked) waiters_.add(retry);
    return sent;
  }
  void yield(bool /*responses*/, Task& retry) override { waiters_.add(retry); }
  std::string explain_silence(wire::Qpn /*peer*/) override { return {}; }
  transport::Mark mark() override { return {}; }
  bool may_still_answer(transport::Mark& /*mark*/) override { return false; }
  Result<std::shared_ptr<Path>> connect(const wire::Route& /*route*/, wire::Qpn /*own*/,
                                        wire::Qpn /*peer*/) override {
    return std::shared_ptr<Path>(this, [](Path*) {});
  }

  Settings settings_;
  link::Instruments instruments_;
  std::unique_ptr<Reactor> reactor_ = std::move(*Reactor::create());
  transport::ib::ShortPath short_path_{node.device, node.core};
  link::Host host_;
  Descriptor nothing_;
  List<transport::Lane> watched_;
  TaskList waiters_;
  link::local::Outbox outbox_;
  link::local::Inbox inbox_;
};

class RingPair : public testing::Test {
 private:
  static Descriptor make_channel() {
    return std::move(*make_sealed_memfd("channel", sizeof(link::local::Channel)));
  }
  Descriptor to_alice_ = make_channel();
  Descriptor to_bob_ = make_channel();

 protected:
  void TearDown() override {
    for (Node* const node : {&alice, &bob}) {
      EXPECT_TRUE(node->surroundings_intact());
      // While its channels are still there.
      node->move_to(IBV_QPS_RESET);
    }
  }

  /// Replaces any earlier queue pairs.
  void connect(const Terms& for_alice = {}, const Terms& for_bob = {}) {
    alice.create_queue_pair(IBV_QPT_RC);
    bob.create_queue_pair(IBV_QPT_RC);
    alice.connect(bob, for_alice);
    bob.connect(alice, for_bob);
  }
  /// No time passes.
  void settle() {
    for (bool busy = true; busy;) {
      busy = bobs_end.take_in();
      busy = alices_end.take_in() || busy;
    }
  }
  void run_for(Duration span) {
    const Instant end = clock.now() + span;
    do {
      settle();
    } while (clock.tick_until(end));
  }

  FakeClock clock;
  RingEnd alices_end{clock, 1, to_bob_, to_alice_};
  RingEnd bobs_end{clock, 2, to_alice_, to_bob_};
  Node& alice = alices_end.node;
  Node& bob = bobs_end.node;
};

}  // namespace weft::test
