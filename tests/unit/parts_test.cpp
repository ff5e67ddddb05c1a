// The small parts that the adapter is built from.
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <set>

#include "base/settings.hpp"
#include "harness/bytes.hpp"
#include "harness/fake_clock.hpp"
#include "inspect/explain.hpp"
#include "verbs/keys.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

TEST(TimerHeap, AgreesWithASortedModel) {
  FakeClock clock;
  Dice dice(1);
  std::map<std::size_t, Instant> model;
  const auto earliest = [&] {
    std::optional<Instant> least;
    for (const auto& entry : model) least = std::min(least.value_or(entry.second), entry.second);
    return least;
  };
  std::array<std::unique_ptr<Timer>, 40> timers;
  for (int step = 0; step < 10'000 && !HasFailure(); ++step) {
    const std::size_t index = dice.below(timers.size());
    if (!timers[index] || dice.percent(5)) {
      model.erase(index);
      timers[index] = std::make_unique<Timer>(clock, [&, index] {
        EXPECT_TRUE(model.at(index) == clock.now());
        model.erase(index);
      });
    } else if (dice.percent(70)) {
      const Duration delay{dice.below(200)};
      model.erase(index);
      const bool leads = clock.now() + delay < earliest().value_or(Instant::max());
      model[index] = clock.now() + delay;
      timers[index]->start(delay);
      EXPECT_TRUE(!leads || clock.announced == model[index]);
    } else if (dice.percent(50)) {
      model.erase(index);
      timers[index]->cancel();
    } else {
      clock.tick_until(clock.now() + 20ns);
    }
    EXPECT_TRUE(clock.earliest() == earliest());
    EXPECT_EQ(timers[index]->running(), model.contains(index));
  }
}

TEST(TimerHeap, AnActionMayDestroyItsOwnTimerAndAnotherThatIsDue) {
  FakeClock clock;
  int runs = 0;
  std::vector<std::unique_ptr<Timer>> timers(2);
  for (std::unique_ptr<Timer>& timer : timers) {
    timer = std::make_unique<Timer>(clock, [&] {
      timers.clear();
      ++runs;
    });
    timer->start(1ms);
  }
  clock.tick_until(clock.now() + 1s);
  EXPECT_EQ(runs, 1);
}

TEST(Keys, StayValidAndDistinctWhileTheTableGrows) {
  Random random;
  verbs::KeyTable table(random);
  std::deque<verbs::Grant> grants(5000);
  std::set<std::uint32_t> indices;
  for (verbs::Grant& grant : grants) {
    table.add(grant);
    indices.insert(grant.key >> 8);
  }
  EXPECT_EQ(indices.size(), grants.size());
  for (const verbs::Grant& grant : grants) {
    const auto found = table.check({.key = grant.key});
    ASSERT_TRUE(found && *found == &grant);
    ASSERT_FALSE(table.check({.key = grant.key ^ 1}));
    table.remove(grant);
    ASSERT_FALSE(table.check({.key = grant.key}));
  }
}

TEST(Keys, BoundsHoldWhereAddressesWrap) {
  constexpr std::uint64_t top = UINT64_MAX;
  Random random;
  verbs::KeyTable table(random);
  for (const std::uint64_t start : {std::uint64_t{0}, std::uint64_t{4096}, top - 100}) {
    verbs::Grant grant{.start = start, .length = 100};
    table.add(grant);
    const auto allows = [&](std::uint64_t offset, std::uint64_t length) {
      return static_cast<bool>(table.check({grant.key, 0, start + offset, length}));
    };
    EXPECT_TRUE(allows(0, 100) && allows(99, 1) && allows(100, 0));
    EXPECT_FALSE(allows(0, 101) || allows(100, 1) || allows(101, 0));
    EXPECT_FALSE(allows(top, 1) || allows(top, 2) || allows(1, top) || allows(50, top - 49));
    table.remove(grant);
  }
}

TEST(RateLimit, AllowsABurstAndThenOneLineInEachInterval) {
  using inspect::RateLimit;
  RateLimit limit;
  const auto admitted_at = [&](long seconds) {
    int admitted = 0;
    for (int line = 0; line < 100; ++line) admitted += limit.admit(seconds) ? 1 : 0;
    return admitted;
  };
  EXPECT_EQ(admitted_at(1000), RateLimit::burst);
  EXPECT_EQ(limit.take_suppressed(), 100U - RateLimit::burst);
  EXPECT_EQ(limit.take_suppressed(), 0U);
  EXPECT_EQ(admitted_at(1000 + RateLimit::interval_seconds - 1), 0);
  EXPECT_EQ(admitted_at(1000 + RateLimit::interval_seconds), 1);
  EXPECT_EQ(admitted_at(1'000'000), RateLimit::burst);
}

bool store(Settings& settings, std::string_view option, std::string_view value) {
  for (const Setting& setting : setting_table()) {
    if (setting.option == option) return static_cast<bool>(setting.store(settings, value));
  }
  ADD_FAILURE() << "there is no option " << option;
  return false;
}

TEST(SettingTable, EveryDefaultIsValidAndEveryVariableIsNamedAfterItsOption) {
  Settings settings;
  for (const Setting& setting : setting_table()) {
    std::string variable = "WEFT_";
    for (const char letter : setting.option) variable += letter == '-' ? '_' : std::toupper(letter);
    EXPECT_STREQ(setting.variable.data(), variable.c_str());
    EXPECT_TRUE(setting.store(settings, setting.fallback)) << variable;
  }
}

TEST(SettingTable, ABadValueChangesNothing) {
  Settings settings;
  ASSERT_TRUE(store(settings, "part-id", "0x1017"));
  ASSERT_TRUE(store(settings, "fabric", std::string(32, 'x')));
  for (const char* bad : {"", "0x", "-1", "65536", "12 ", "1f"}) {
    EXPECT_FALSE(store(settings, "part-id", bad)) << bad;
  }
  EXPECT_FALSE(store(settings, "fabric", std::string(33, 'x')));
  EXPECT_FALSE(store(settings, "fabric", "a/b"));
  EXPECT_EQ(settings.part_id, 4119U);
  EXPECT_EQ(settings.fabric, std::string(32, 'x'));
}

TEST(SettingTable, AnEmptyVariableIsUnsetAndABadOneIsNamed) {
  for (const Setting& setting : setting_table()) setenv(setting.variable.data(), "", 1);
  const auto defaults = read_settings();
  EXPECT_TRUE(defaults && defaults->fabric == "default");
  setenv("WEFT_QUIET", "yes", 1);
  EXPECT_EQ(read_settings().error(), "WEFT_QUIET is 'yes'; expected 0 or 1");
  unsetenv("WEFT_QUIET");
}

}  // namespace
}  // namespace weft::test
