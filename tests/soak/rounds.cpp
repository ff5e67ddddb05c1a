#include "rounds.hpp"

#include <bit>
#include <charconv>
#include <thread>

namespace suite {

std::size_t Dice::size_up_to(std::size_t most) {
  const std::size_t scale = one_in(4) ? most : std::size_t{1} << below(std::bit_width(most));
  return 1 + below(scale);
}

bool play_named(const std::string& what, const std::function<void()>& body) {
  static const std::function<void()>* current = nullptr;
  current = &body;
  SCOPED_TRACE(what);
  run_scenario([] {
    allow_explanations();
    (*current)();
  });
  return !testing::Test::HasFailure();
}

unsigned rounds_to_play(unsigned brief, unsigned full) {
  if (!flags.full) return brief;
  const char* const given = std::getenv("SOAK_PERCENT");
  const std::string_view text = given != nullptr ? given : "100";
  unsigned percent = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), percent);
  EXPECT_TRUE(error == std::errc{} && end == text.end() && percent >= 1 && percent <= 100)
      << "SOAK_PERCENT is '" << text << "'; it must be a whole number from 1 to 100";
  return std::max(brief, full * std::min(percent, 100U) / 100);
}

void play_seeds(unsigned brief, unsigned full, const std::function<void(unsigned seed)>& body) {
  const unsigned count = rounds_to_play(brief, full);
  for (unsigned index = flags.part - 1; index < count; index += flags.parts) {
    const unsigned seed = flags.seed + index;
    if (!play_named("--seed=" + std::to_string(seed), [&] { body(seed); })) return;
  }
  std::printf("Part %u of %u of %u seeds from %u\n", flags.part, flags.parts, count, flags.seed);
}

void Pace::rest() const {
  using namespace std::chrono_literals;
  if (std::chrono::steady_clock::now() - start_ < 50ms) return std::this_thread::yield();
  // Short enough for the adapter to see a program that polls.
  std::this_thread::sleep_for(600us);
}

bool is_lossy_wire() {
  const char* const wire = std::getenv("WEFT_WIRE");
  return wire != nullptr && std::string_view(wire) == "roce";
}

}  // namespace suite
