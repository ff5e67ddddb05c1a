#include "rounds.hpp"

#include <bit>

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

void play_seeds(unsigned brief, unsigned full, const std::function<void(unsigned seed)>& body) {
  const unsigned count = flags.full ? full : brief;
  for (unsigned seed = flags.seed; seed != flags.seed + count; ++seed) {
    if (!play_named("--seed=" + std::to_string(seed), [&] { body(seed); })) return;
  }
  std::printf("%u seeds from %u\n", count, flags.seed);
}

bool is_lossy_wire() {
  const char* const wire = std::getenv("WEFT_WIRE");
  return wire != nullptr && std::string_view(wire) == "roce";
}

}  // namespace suite
