// Three processes exchange checked traffic, and in each round one of them is killed or stopped.

#include "holdings.hpp"
#include "traffic.hpp"

namespace suite {
namespace {

constexpr std::size_t crew_size = 3;
constexpr int rounds_per_seed = 10;

struct Scoreboard {
  std::array<std::array<Tally, crew_size>, crew_size> tallies;  ///< by requester, then responder
  std::array<std::atomic<bool>, crew_size> pumping;
};

/// By the peer's number.
using Links = std::array<std::optional<Traffic>, crew_size>;

class Crew {
 public:
  explicit Crew(unsigned seed) : dice_(seed) {
    recruit(0);
    recruit(1);
    recruit(2);
    // Two links at once, since each has an engine with descriptors of its own.
    connect(0, 1);
    connect(0, 2);
    members_[1].reset();
    members_[2].reset();
    hang_up(0);
    kept_for_good_ = member(0)([](Links&) { return descriptors_at_rest(); }) - inherited_[0];
    recruit(1);
    recruit(2);
  }

  void play_round() {
    victim_ = dice_.below(crew_size);
    const auto fate = dice_.one_of({&Crew::kill, &Crew::kill, &Crew::pause, &Crew::stop_and_kill,
                                    &Crew::withdraw_from_stopped});
    dies_ = fate == &Crew::kill || fate == &Crew::stop_and_kill;
    connect_all();
    for (std::size_t who = 0; who < crew_size; ++who) pump(who);
    await_laps(victim_, next(victim_), dice_.below(8));
    (this->*fate)();
    for (std::size_t who = 0; who < crew_size; ++who) rest(who);
    EXPECT_EQ(tally(next(victim_), next(victim_, 2)).error, IBV_WC_SUCCESS);
    EXPECT_EQ(tally(next(victim_, 2), next(victim_)).error, IBV_WC_SUCCESS);
    for (std::size_t who = 0; who < crew_size; ++who) {
      members_[who] ? hang_up(who) : recruit(who);
    }
  }

  /// Ends all but the member that has seen the most rounds.
  void expect_nothing_left() {
    const std::size_t oldest = std::ranges::min_element(births_) - births_.begin();
    members_[next(oldest)].reset();
    members_[next(oldest, 2)].reset();
    member(oldest)(
        [most = inherited_[oldest] + kept_for_good_](Links&) { expect_descriptors(most); });
  }

 private:
  static std::size_t next(std::size_t who, std::size_t by = 1) { return (who + by) % crew_size; }
  std::array<std::size_t, 2> survivors() const { return {next(victim_), next(victim_, 2)}; }
  Peer<Links>& member(std::size_t who) { return *members_[who]; }
  Tally& tally(std::size_t from, std::size_t to) { return board_->tallies[from][to]; }

  void recruit(std::size_t who) {
    members_[who].emplace();
    births_[who] = ++recruits_;
    inherited_[who] = member(who)([](Links&) { return descriptors_at_rest(); });
  }

  void hang_up(std::size_t who) {
    member(who)([](Links& links) {
      for (auto& link : links) link.reset();
    });
  }

  void connect_all() {
    new (board_.get()) Scoreboard{};
    for (std::size_t who = 0; who < crew_size; ++who) connect(who, next(who));
  }

  void connect(std::size_t client, std::size_t server) {
    // On one host no timeout is too short for a peer that lives. 8 is 1 ms, and 18 is 1 s.
    const bool doomed = dies_ && (client == victim_ || server == victim_);
    const std::uint8_t timeout = is_lossy_wire() && !doomed ? 18 : is_lossy_wire() ? 11 : 8;
    Tally* const up = &tally(client, server);
    Tally* const down = &tally(server, client);
    const Endpoint address =
        member(server)([=](Links& links) { return links[client].emplace(*down, *up).listen(); });
    member(client)([=](Links& links) { links[server].emplace(*up, *down).dial(address, timeout); });
    member(server)([=](Links& links) { links[client]->answer(); });
    const Buffer clients = member(client)([=](Links& links) { return links[server]->finish(); });
    const Buffer servers = member(server)([=](Links& links) { return links[client]->finish(); });
    member(client)([=](Links& links) { links[server]->aim_at(servers); });
    member(server)([=](Links& links) { links[client]->aim_at(clients); });
  }

  void pump(std::size_t who) {
    std::atomic<bool>* const pumping = &board_->pumping[who];
    *pumping = true;
    pumps_[who] = member(who).start([=](Links& links) {
      for (const Pace pace; *pumping; pace.rest()) {
        for (auto& link : links) {
          if (link) link->advance();
        }
      }
    });
  }

  void rest(std::size_t who) {
    board_->pumping[who] = false;
    if (const auto pump = std::exchange(pumps_[who], std::nullopt)) pump->get();
  }

  /// Over a network, a connection with a short timeout may fail before its peer does.
  void await_laps(std::size_t from, std::size_t to, unsigned count) {
    const unsigned goal = tally(from, to).laps + count;
    const auto failed = [&] { return tally(from, to).error != 0 || tally(to, from).error != 0; };
    wait_until([&] { return tally(from, to).laps >= goal || failed(); }, "traffic");
    const bool excused = is_lossy_wire() && dies_ && (from == victim_ || to == victim_);
    EXPECT_TRUE(excused || !failed()) << "A connection failed while both its ends lived";
  }

  void await_survivors() {
    await_laps(next(victim_), next(victim_, 2), 2);
    await_laps(next(victim_, 2), next(victim_), 2);
  }

  void kill() {
    member(victim_).kill();
    members_[victim_].reset();
    pumps_[victim_].reset();
    await_survivors();
    for (const std::size_t who : survivors()) {
      rest(who);
      const bool iwarp = member(who)([victim = victim_](Links& links) {
        links[victim]->expect_flush();
        // RoCE has no sign of a death but the retries that run out.
        if (!is_lossy_wire()) links[victim]->expect(RDMA_CM_EVENT_DISCONNECTED);
        return is_iwarp();
      });
      EXPECT_EQ(tally(who, victim_).error, iwarp ? IBV_WC_WR_FLUSH_ERR : IBV_WC_RETRY_EXC_ERR);
    }
  }

  void stop() {
    member(victim_).stop();
    await_survivors();
  }

  void stop_and_kill() {
    stop();
    kill();
  }

  void pause() {
    stop();
    member(victim_).resume();
    for (const std::size_t who : survivors()) {
      await_laps(who, victim_, 2);
      await_laps(victim_, who, 2);
    }
  }

  /// The victim may be stopped in the middle of an access, which must not land after all.
  void withdraw_from_stopped() {
    stop();
    for (const std::size_t who : survivors()) {
      rest(who);
      member(who)([victim = victim_](Links& links) { links[victim]->withdraw(); });
    }
    member(victim_).resume();
    for (const std::size_t who : survivors()) {
      wait_until([&] { return tally(victim_, who).error != 0; }, "an access to be refused");
      EXPECT_TRUE(member(who)(
          [victim = victim_](Links& links) { return links[victim]->is_window_blank(); }));
    }
  }

  Dice dice_;
  Shared<Scoreboard> board_;
  std::array<std::optional<Peer<Links>>, crew_size> members_;
  std::array<std::optional<Pending<void>>, crew_size> pumps_;
  std::size_t victim_ = 0;
  bool dies_ = false;
  int recruits_ = 0;
  std::array<int, crew_size> births_{};
  // Counts of descriptors. rdma_cm never closes the device, so some stay after any connection.
  std::array<std::size_t, crew_size> inherited_{};
  std::size_t kept_for_good_ = 0;
};

TEST(Casualty, LeavesSurvivorsWithTheRightErrorsAndNothingElse) {
  play_seeds(is_sanitized ? 1 : 2, 100, [](unsigned seed) {
    {
      Crew crew(seed);
      for (int round = 0; round < rounds_per_seed; ++round) {
        SCOPED_TRACE(testing::Message() << "round " << round);
        crew.play_round();
      }
      crew.expect_nothing_left();
    }
    expect_no_names();
  });
}

}  // namespace
}  // namespace suite
