// Under --worst-case: the adapter does everything as late as the specification lets it.
#pragma once

#include <map>
#include <random>
#include <unordered_set>

#include "debug/room.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::debug {

class WorstCase : Pinned {
 public:
  explicit WorstCase(std::uint64_t seed) : random_(seed) {}

  void attach(Timers& timers) {
    timer_.emplace(timers, [this] { run_due(); });
  }
  void detach() {
    timer_.reset();
    due_.clear();
  }

  /// Its buffers are read only then, and other queue pairs may go first.
  void ring_later(verbs::QueuePair& qp);
  void announce_later(verbs::CompletionQueue& cq);
  /// So that the requests behind a READ land before its source is read.
  void answer_later(Task& answer);
  /// Completions show late and in batches, except where an event could show that they are there.
  std::uint32_t admit(const verbs::CompletionQueue& cq, std::uint32_t present);
  /// An adapter writes a completion before it tells of anything later, such as a disconnection.
  void show_all() { ++showings_; }
  void forget(const verbs::Object* object);

 private:
  struct Sight {
    std::uint32_t visible = 0;
    std::optional<Instant> next_batch;
    std::uint64_t showings = 0;
  };

  Instant some_time_on();
  void add(verbs::Object* object);
  void run_due();

  std::mt19937_64 random_;
  std::optional<Timer> timer_;
  /// A queue pair for its doorbell, a CQ for its event, and null for the answers.
  std::multimap<Instant, verbs::Object*> due_;
  std::unordered_set<const verbs::Object*> silent_;  // the queue pairs among them
  TaskList answers_;
  std::unordered_map<const verbs::Object*, Sight> sights_;
  std::uint64_t showings_ = 0;
};

}  // namespace weft::debug
