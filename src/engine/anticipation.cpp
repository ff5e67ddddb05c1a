#include "engine/anticipation.hpp"

#include <utility>

namespace weft::engine {

void Anticipation::on_missed_write(Traffic traffic) {
  const bool is_answer = std::exchange(seen_, traffic).bytes_sent != traffic.bytes_sent;
  if (!on_ && is_answer) on_ = tries_.may_try();
}

bool Anticipation::expects_answer(Traffic traffic) {
  if (traffic.writes_landed != seen_.writes_landed) seen_ = traffic;
  return traffic.bytes_sent != seen_.bytes_sent;
}

void Anticipation::on_waited(Traffic traffic) {
  on_ = traffic.writes_landed != seen_.writes_landed;
  if (!on_) return tries_.on_failure();
  seen_ = traffic;
  tries_.on_success();
}

}  // namespace weft::engine
