// Seeds, and how many of them a case plays.
#pragma once

#include <sys/mman.h>

#include <chrono>
#include <random>

#include "harness/flags.hpp"
#include "harness/scenario.hpp"

namespace suite {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  std::uint64_t roll() { return engine_(); }
  std::size_t below(std::size_t bound) { return roll() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  /// From 1 to `most`. A quarter are spread evenly, and the rest evenly over the magnitudes.
  std::size_t size_up_to(std::size_t most);

  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::mt19937_64 engine_;
};

/// How many of `full` rounds the long form plays: SOAK_PERCENT of them, but never fewer than
/// `brief`.
unsigned rounds_to_play(unsigned brief, unsigned full);

/// Plays `body` as one scenario for each seed from --seed on, until one fails. There are `brief`
/// seeds, or `full` under --full.
void play_seeds(unsigned brief, unsigned full, const std::function<void(unsigned seed)>& body);

/// Plays `body` as a scenario, whose failure names `what`. False if it failed.
bool play_named(const std::string& what, const std::function<void()>& body);

/// Whether packets can be lost, and a slow peer be taken for dead.
bool is_lossy_wire();

/// Spaces the turns of a loop that polls. What takes longer than a few round trips is waiting for a
/// timer, and spinning through that would only take the core from the other seeds.
class Pace {
 public:
  void rest() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A zeroed `T` that the processes forked from now on share.
template <class T>
class Shared {
 public:
  Shared() : object_(new (map_shared(sizeof(T))) T()) {}
  Shared(const Shared&) = delete;
  ~Shared() { munmap(object_, sizeof(T)); }

  T* get() const { return object_; }
  T* operator->() const { return object_; }

 private:
  static void* map_shared(std::size_t size) {
    void* const pages =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT_NE(pages, MAP_FAILED);
    return pages;
  }

  T* object_;
};

}  // namespace suite
