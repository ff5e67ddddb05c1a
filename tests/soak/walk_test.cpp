// A random walk of valid and invalid verbs in several threads of several processes. Each walker
// drives the two ends of one connection, and checks all that they report against its model. The
// ends also replace and protect their pages, fork, and reset their queue pairs under traffic.

#include <arpa/inet.h>

#include <list>
#include <span>
#include <thread>

#include "holdings.hpp"
#include "walk_end.hpp"
#include "walk_objects.hpp"

namespace suite {
namespace {

constexpr int steps_per_walker = 60;

class Walker {
 public:
  Walker(unsigned seed, Control first, Control second) : dice_(seed) {
    sides_.emplace_back(first);
    sides_.emplace_back(second);
  }

  void walk() {
    reconnect();
    for (int step = 0; step < steps_per_walker; ++step) {
      SCOPED_TRACE(testing::Message() << "step " << step);
      if (dice_.one_in(2)) sides_.reverse();
      const unsigned seed = dice_.roll();
      const std::size_t choice = dice_.below(15);
      if (choice == 0) renew_key();
      if (choice == 1)
        near().end([=](WalkEnd& self) {
          Dice dice(seed);
          walk_states(self, dice);
        });
      if (choice == 2)
        near().end([=](WalkEnd&) {
          Dice dice(seed);
          walk_objects(dice);
        });
      if (choice == 3 || choice == 4) replace_pages();
      if (choice == 5) abandon(plan_burst(false), seed);
      if (choice > 5) play(plan_burst(choice > 12), seed);
    }
  }

 private:
  struct Side {
    explicit Side(Control line) : end(line) {}

    Remote<WalkEnd> end;
    MemoryModel memory{WalkEnd::memory_size};
    std::uint32_t psn = 0;
  };

  Side& near() { return sides_.front(); }
  Side& far() { return sides_.back(); }

  void renew_key() {
    near().end([](WalkEnd& self) { self.renew_key(); });
    near().memory.register_again();
  }

  void replace_pages() {
    const auto replacement = Replacement::any_within(WalkEnd::memory_size, dice_);
    near().end([=](WalkEnd& self) { self.memory.replace(replacement); });
    near().memory.replace(replacement);
  }

  /// Starts over with a burst under way, none of which may turn up on the next connection.
  void abandon(Burst burst, unsigned seed) {
    // The model cannot know how far it gets, so it changes no byte of the window.
    for (Request& request : burst.requests) {
      request.kind = request.fetches() ? Request::read : Request::send;
    }
    const Target target = prepare_far_end(burst);
    near().end([=](WalkEnd& self) { self.post_all(burst, target, seed); });
    if (dice_.one_in(2)) sides_.reverse();
    reconnect();
  }

  Target prepare_far_end(const Burst& burst) {
    return far().end([=](WalkEnd& self) {
      self.post_receives(burst);
      return self.target();
    });
  }

  void protect_far_end(PageRun pages, int protection) {
    far().end([=](WalkEnd& self) { self.memory.protect(pages, protection); });
  }

  void reconnect() {
    const bool reuse = !dice_.one_in(3);
    const auto start_over = [=](WalkEnd& self) { return self.start_over(reuse); };
    Address nears = near().end(start_over);
    Address fars = far().end(start_over);
    if (!near().end([](WalkEnd&) { return is_iwarp(); })) {
      // With the same numbers again, an old packet would pass for a new one.
      if (dice_.one_in(2)) {
        for (Side& side : sides_) side.psn = dice_.below(1 << 24);
      }
      nears.psn = near().psn;
      fars.psn = far().psn;
      near().end([=](WalkEnd& self) { bring_up(self, nears, fars); });
      return far().end([=](WalkEnd& self) { bring_up(self, fars, nears); });
    }
    const Endpoint server = far().end([](WalkEnd& self) { return self.iwarp_dialer->listen(); });
    near().end([=](WalkEnd& self) { self.iwarp_dialer->dial(server, self.qp, self.options); });
    far().end([](WalkEnd& self) { self.iwarp_dialer->answer(self.qp, self.options); });
    for (Side& side : sides_) side.end([](WalkEnd& self) { self.iwarp_dialer->finish(); });
    iwarp_ = true;
  }

  static void bring_up(WalkEnd& end, const Address& own, const Address& peer) {
    end.bring_up(peer, end.options, IBV_QPS_RTR);
    Transition last = end.transition(IBV_QPS_RTS, peer, end.options);
    last.attributes.sq_psn = own.psn;
    ok(last.apply(end.qp));
  }

  Request plan_request(Request::Kind kind) {
    const bool atomic = kind > Request::read;
    Request request{.kind = kind};
    request.size = atomic ? 8 : dice_.size_up_to(Burst::slot_size);
    request.offset = dice_.below(WalkEnd::window_size - request.size) & (atomic ? ~7U : ~0U);
    request.pattern = dice_.roll();
    if (dice_.one_in(2)) request.send_flags |= IBV_SEND_SIGNALED;
    if (request.size <= 64 && dice_.one_in(2)) request.send_flags |= IBV_SEND_INLINE;
    return request;
  }

  /// Small, because iWARP checks a long message only frame by frame.
  void spoil(Request& request) {
    using enum Request::Flaw;
    request.flaw = request.kind == Request::send ? dice_.one_of({bad_lkey, short_receive})
                   : request.kind > Request::read
                       ? dice_.one_of({stale_rkey, past_the_end, no_right, misaligned})
                   : request.kind == Request::write
                       ? dice_.one_of({bad_lkey, stale_rkey, past_the_end, no_right})
                       : dice_.one_of({stale_rkey, past_the_end, no_right});
    request.size = std::clamp(request.size, 8U, 64U);
    request.offset = request.flaw == past_the_end
                         ? WalkEnd::window_size - (request.size - 1) / 8 * 8
                     : request.flaw == misaligned ? 4
                                                  : 0;
    request.send_flags &= ~IBV_SEND_INLINE;
  }

  /// On iWARP only a READ shows that what went before it has landed, so one comes last.
  Burst plan_burst(bool flawed) {
    Burst burst{.count = 2 + dice_.below(Burst::longest - 1)};
    const std::size_t last = burst.count - 1;
    for (std::size_t index = 0; index <= last; ++index) {
      const bool must_read = index == last && iwarp_;
      burst.requests[index] = plan_request(
          must_read ? Request::read : static_cast<Request::Kind>(dice_.below(Request::kind_count)));
    }
    burst.requests[last].send_flags |= IBV_SEND_SIGNALED;
    if (flawed) spoil(burst.requests[dice_.below(last)]);
    // Only a fence keeps a request from disturbing an earlier one that has yet to fetch.
    for (std::size_t index = 1, fetching = 0; index <= last; ++index) {
      Request& request = burst.requests[index];
      fetching |= burst.requests[index - 1].fetches() ? 1 : 0;
      if (fetching != 0 && (request.kind != Request::read || request.flaw != Request::none))
        request.send_flags |= IBV_SEND_FENCE;
    }
    return burst;
  }

  /// Does to the model what `request` will do. Gives the digest of the bytes that it moves.
  std::uint64_t enact(Request& request) {
    const Buffer part = far().memory.pinned().slice(WalkEnd::margin + request.offset, request.size);
    if (request.kind == Request::send)
      return scratch_.first(part.size).fill(request.pattern).digest();
    if (!request.fetches()) return part.fill(request.pattern).digest();
    const std::uint64_t before = part.digest();
    if (request.kind == Request::fetch_add) part.set_word(part.word() + request.pattern);
    if (request.kind == Request::compare_swap) {
      request.guess = part.word() + request.pattern % 2;
      if (request.guess == part.word()) part.set_word(request.pattern);
    }
    return before;
  }

  void play(Burst burst, unsigned seed) {
    digests_.clear();
    for (Request& request : std::span(burst.requests).first(burst.count)) {
      if (request.flaw != Request::none) break;
      digests_.push_back(enact(request));
    }
    const Target target = prepare_far_end(burst);
    const PageRun guarded = PageRun::any_within(WalkEnd::memory_size, dice_);
    constexpr int open = PROT_READ | PROT_WRITE;
    protect_far_end(guarded, dice_.one_of({PROT_NONE, PROT_READ, open, open, open}));
    const bool flawed = digests_.size() < burst.count;
    const Request& culprit = burst.requests[flawed ? digests_.size() : 0];
    SCOPED_TRACE(testing::Message() << "request " << digests_.size() << " of " << burst.count
                                    << ", kind " << culprit.kind << ", flaw " << culprit.flaw);
    check_sends(burst,
                near().end([=](WalkEnd& self) { return self.perform_all(burst, target, seed); }));
    // InfiniBand tells a responder nothing of its peer's local error.
    const bool far_fails = flawed && (iwarp_ || culprit.flaw != Request::bad_lkey);
    check_state(near(), flawed);
    check_state(far(), far_fails);
    if (flawed) far().end([](WalkEnd& self) { ok(move_to(self.qp, IBV_QPS_ERR)); });
    check_receives(burst, far().end([](WalkEnd& self) { return self.take_receives(); }));
    protect_far_end(guarded, open);
    for (Side& side : sides_) {
      EXPECT_EQ(side.end([](WalkEnd& self) { return self.memory.bytes().digest(); }),
                side.memory.digest());
    }
    if (flawed) reconnect();
  }

  static void check_state(Side& side, bool failed) {
    side.end([=](WalkEnd& self) {
      if (failed) wait_until([&] { return state_of(self.qp) == IBV_QPS_ERR; }, "the error state");
      EXPECT_EQ(state_of(self.qp), failed ? IBV_QPS_ERR : IBV_QPS_RTS);
    });
  }

  bool allows(const Burst& burst, std::size_t index, ibv_wc_status status) const {
    const std::size_t good = digests_.size();
    if (index < good) return status == IBV_WC_SUCCESS;
    const Request& culprit = burst.requests[good];
    const ibv_wc_status due = culprit.flaw == Request::bad_lkey     ? IBV_WC_LOC_PROT_ERR
                              : culprit.flaw >= Request::misaligned ? IBV_WC_REM_INV_REQ_ERR
                                                                    : IBV_WC_REM_ACCESS_ERR;
    // On iWARP a SEND or WRITE is complete once it has left, before the peer has judged it.
    if (iwarp_ && !culprit.fetches() && culprit.flaw != Request::bad_lkey) {
      return status == IBV_WC_WR_FLUSH_ERR || status == due ||
             (status == IBV_WC_SUCCESS && !burst.requests[index].fetches());
    }
    if (index > good) return status == IBV_WC_WR_FLUSH_ERR;
    // A responder in the error state does not repeat a NAK that was lost.
    return status == due || (is_lossy_wire() && status == IBV_WC_RETRY_EXC_ERR);
  }

  void check_sends(const Burst& burst, const Completions& done) const {
    std::size_t next = 0;
    for (std::size_t index = 0; index < burst.count; ++index) {
      const Request& request = burst.requests[index];
      const bool signaled = (request.send_flags & IBV_SEND_SIGNALED) != 0;
      const bool reported = next < done.count && done.list[next].wr_id == index;
      const ibv_wc_status status = reported ? done.list[next++].status : IBV_WC_SUCCESS;
      EXPECT_TRUE(allows(burst, index, status)) << index << ": " << ibv_wc_status_str(status);
      EXPECT_EQ(reported, signaled || status != IBV_WC_SUCCESS) << index;
      EXPECT_TRUE(!reported || index >= digests_.size() ||
                  done.digests[next - 1] == digests_[index])
          << "wrong bytes in request " << index;
    }
    EXPECT_EQ(next, done.count);
  }

  void check_receives(const Burst& burst, const Completions& done) const {
    for (std::size_t index = 0, next = 0; index < burst.count; ++index) {
      const Request& request = burst.requests[index];
      if (!request.needs_receive()) continue;
      const std::uint64_t digest = done.digests[next];
      const ibv_wc& got = done.list[next++];
      EXPECT_EQ(got.wr_id, index);
      if (index < digests_.size()) {
        EXPECT_EQ(std::pair(got.status, got.byte_len), std::pair(IBV_WC_SUCCESS, request.size));
        EXPECT_TRUE(request.kind == Request::send ? digest == digests_[index]
                                                  : ntohl(got.imm_data) == request.pattern)
            << "wrong bytes in receive " << index;
      } else if (request.flaw == Request::short_receive) {
        EXPECT_EQ(got.status, IBV_WC_LOC_LEN_ERR);
      } else if (!iwarp_ && request.kind == Request::write_with_immediate &&
                 request.flaw != Request::none) {
        EXPECT_EQ(got.status, IBV_WC_LOC_ACCESS_ERR);
      } else {
        EXPECT_EQ(got.status, IBV_WC_WR_FLUSH_ERR);
      }
    }
  }

  Dice dice_;
  std::list<Side> sides_;
  bool iwarp_ = false;
  std::vector<std::uint64_t> digests_;  // of the burst's requests before the flawed one
  std::vector<std::uint8_t> storage_ = std::vector<std::uint8_t>(Burst::slot_size);
  Buffer scratch_{storage_.data(), storage_.size()};
};

/// The control socket of one end. Make it before the processes, which inherit it.
struct Line {
  std::array<int, 2> ends{};

  Line() { ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data())); }
};

void walk_together(unsigned seed) {
  // Who serves the ends of each walker. The last walker stays within one process.
  constexpr std::array hosts{0, 1, 1, 2, 2, 0, 0, 0};
  using Threads = std::list<std::jthread>;
  const std::array<Line, hosts.size()> lines;
  std::array<Peer<Threads>, 3> processes;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const Control line{lines[i].ends[1]};
    processes[hosts[i]](
        [line](Threads& threads) { threads.emplace_back(Remote<WalkEnd>::serve, line); });
  }
  Threads walkers;
  for (std::size_t i = 0; i < hosts.size(); i += 2) {
    walkers.emplace_back([&, i] {
      Walker(seed * hosts.size() + i, {lines[i].ends[0]}, {lines[i + 1].ends[0]}).walk();
    });
  }
  walkers.clear();
  for (const Line& line : lines) shutdown(line.ends[0], SHUT_WR);
}

TEST(Walk, OfValidAndInvalidVerbsMatchesAModel) {
  play_seeds(is_sanitized ? 1 : 2, 50, [](unsigned seed) {
    walk_together(seed);
    expect_no_names();
  });
}

}  // namespace
}  // namespace suite
