// Shared by the peers, each of which prints its figures as lines of "name value".
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace weft::bench {

using Clock = std::chrono::steady_clock;

inline constexpr int round_trips = 50'000;

inline void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::exit(1);
}

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Prints the median of half a round trip, which is what perftest calls typical.
void report_latency(auto round_trip) {
  std::vector<double> samples(round_trips);
  for (double& sample : samples) {
    const auto start = Clock::now();
    round_trip();
    sample = seconds_since(start);
  }
  const auto middle = samples.begin() + round_trips / 2;
  std::nth_element(samples.begin(), middle, samples.end());
  std::printf("microseconds %.4f\n", *middle / 2 * 1e6);
}

pid_t start_child(auto body) {
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // or it might spin for ever
  body();
  _exit(0);
}

inline void await_child(pid_t child) {
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "the other process");
}

}  // namespace weft::bench
