#include "debug/worst_case.hpp"

namespace weft::debug {

// Mostly short, so that long runs end, and now and then long enough to lose any race.
Instant WorstCase::some_time_on() {
  const std::uint64_t dice = random_();
  const std::uint64_t longest = dice % 16 == 0 ? 2'000'000 : dice % 4 == 0 ? 200'000 : 40'000;
  return Clock::now() + Duration{longest / 4 + (dice >> 8) % longest};
}

void WorstCase::add(verbs::Object* object) {
  const auto place = due_.emplace(some_time_on(), object);
  if (place == due_.begin()) timer_->start_at(place->first);
}

void WorstCase::ring_later(verbs::QueuePair& qp) {
  if (silent_.insert(&qp).second) add(&qp);
}

void WorstCase::announce_later(verbs::CompletionQueue& cq) { add(&cq); }

void WorstCase::answer_later(Task& answer) {
  if (answers_.empty()) add(nullptr);
  answers_.add(answer);
}

void WorstCase::run_due() {
  for (const Instant now = Clock::now(); !due_.empty() && due_.begin()->first <= now;) {
    verbs::Object* const object = due_.extract(due_.begin()).mapped();
    if (object == nullptr) {
      answers_.run_all();
    } else if (silent_.erase(object) != 0) {
      static_cast<verbs::QueuePair*>(object)->ring_doorbell();
    } else {
      static_cast<verbs::CompletionQueue*>(object)->announce();
    }
  }
  if (!due_.empty() && !timer_->running()) timer_->start_at(due_.begin()->first);
}

std::uint32_t WorstCase::admit(const verbs::CompletionQueue& cq, std::uint32_t present) {
  run_due();
  if (cq.channel() != nullptr) return present;
  Sight& sight = sights_[&cq];
  const Sight everything{.visible = cq.size(), .showings = showings_};
  if (sight.showings != showings_) sight = everything;
  if (present == 0) return 0;
  // Destroying a queue pair takes completions away.
  sight.visible = std::min(sight.visible, cq.size());
  if (sight.visible == 0) {
    if (!sight.next_batch) sight.next_batch = some_time_on();
    if (Clock::now() >= *sight.next_batch) sight = everything;
  }
  const std::uint32_t count = std::min(present, sight.visible);
  sight.visible -= count;
  return count;
}

void WorstCase::forget(const verbs::Object* object) {
  if (object == nullptr) return;
  std::erase_if(due_, [object](const auto& entry) { return entry.second == object; });
  silent_.erase(object);
  sights_.erase(object);
}

}  // namespace weft::debug
