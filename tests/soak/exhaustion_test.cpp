// Memory or descriptors run out at each point of a conversation, on each side. The conversation
// ends, with or without an error. Then a second one must succeed, and leave nothing behind.

#include "holdings.hpp"
#include "party.hpp"
#include "rounds.hpp"

namespace suite {
namespace {

/// Of the side that runs short.
struct Usage {
  unsigned allocations;
  unsigned steps;
  std::size_t descriptors_left;
};

/// It stays mapped, so that pages which are still shared at the end are seen.
struct Premises {
  Buffer memory = Buffer{.size = 2 * Party::half}.at(reinterpret_cast<std::uintptr_t>(
      mmap(nullptr, 2 * Party::half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
};

Usage converse_twice(Party::Conversation conversation, bool as_server, const Shortage& shortage) {
  const Shared<Table> troubled;
  const Shared<Table> calm;
  troubled->must_succeed = shortage.kind == Shortage::none;
  calm->must_succeed = true;
  Usage usage{};
  {
    Peer<Premises> other;
    const Premises own;
    const auto hold = [&](Table* table) {
      const auto others_part = other.start(
          [=](Premises& its) { Party(*table, !as_server, its.memory).hold(conversation); });
      Party(*table, as_server, own.memory).hold(conversation);
      end_shortage();
      others_part.get();
    };
    plan_shortage(shortage);
    hold(troubled.get());
    usage = {allocations_made(), steps_taken()};
    hold(calm.get());
  }
  return usage;
}

std::vector<Shortage> every_shortage(const Usage& usage) {
  constexpr unsigned most_descriptors_needed = 40;
  std::vector<Shortage> all;
  for (unsigned number = 1; number <= usage.allocations; ++number) {
    all.push_back({Shortage::one_allocation, number});
    all.push_back({Shortage::all_memory, number});
  }
  for (unsigned step = 1; step <= usage.steps; ++step) {
    for (unsigned spare = 0; spare < (step == 1 ? most_descriptors_needed : 3); ++spare)
      all.push_back({Shortage::descriptors, step, spare});
  }
  return all;
}

void sweep(Party::Conversation conversation) {
  for (const bool as_server : {false, true}) {
    const std::string side = as_server ? "the server" : "the client";
    const Shared<Usage> usual;
    const auto measure = [&] {
      *usual.get() = converse_twice(conversation, as_server, {});
      usual->descriptors_left = descriptors_at_rest();
    };
    if (!play_named(side, measure)) return;
    ASSERT_GT(usual->allocations, 0U) << "The adapter's allocations are not seen";

    std::vector<Shortage> shortages = every_shortage(*usual.get());
    // Every round is two new processes, which the sanitizers make slow.
    const std::size_t count =
        is_sanitized ? rounds_to_play(3, 100) : rounds_to_play(20, shortages.size());
    std::shuffle(shortages.begin(), shortages.end(), std::mt19937(flags.seed));
    shortages.resize(std::min(count, shortages.size()));
    for (const Shortage& shortage : shortages) {
      const std::string name =
          "--seed=" + std::to_string(flags.seed) + ": " + side + " has " + shortage.describe();
      const bool passed = play_named(name, [&] {
        converse_twice(conversation, as_server, shortage);
        expect_descriptors(usual->descriptors_left);
      });
      if (!passed) return;
    }
    std::printf("%zu shortages for %s\n", shortages.size(), side.c_str());
  }
}

TEST(Exhaustion, InRdmaCmGivesErrorsAndPasses) { sweep(converse_through_rdma_cm); }
TEST(Exhaustion, InPlainVerbsGivesErrorsAndPasses) { sweep(converse_through_verbs); }

}  // namespace
}  // namespace suite
