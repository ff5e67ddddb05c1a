#include "engine/anticipation.hpp"

#include <algorithm>
#include <utility>

namespace weft::engine {

void Anticipation::on_missed_write(Traffic traffic) {
  const bool is_answer = std::exchange(seen_, traffic).bytes_sent != traffic.bytes_sent;
  if (on_ || !is_answer) return;
  on_ = misses_to_skip_ == 0;
  if (!on_) --misses_to_skip_;
}

bool Anticipation::expects_answer(Traffic traffic) {
  if (traffic.writes_landed != seen_.writes_landed) seen_ = traffic;
  return traffic.bytes_sent != seen_.bytes_sent;
}

void Anticipation::on_waited(Traffic traffic) {
  on_ = traffic.writes_landed != seen_.writes_landed;
  if (on_) seen_ = traffic;
  misses_to_skip_ = abstinence_ = on_ ? 0 : std::min(2 * abstinence_ + 1, longest_abstinence);
}

}  // namespace weft::engine
