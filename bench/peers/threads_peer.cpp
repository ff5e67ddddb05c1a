// threads_peer THREADS shared|separate: the total message rate of pinned threads, each of which
// sends bursts between two queue pairs of its own. They share a context and a region, or have one
// each.
#include <sched.h>

#include <atomic>
#include <deque>
#include <numeric>
#include <string>
#include <thread>

#include "bursts.hpp"

namespace weft::bench {
namespace {

constexpr std::chrono::milliseconds warm_up{200};
constexpr std::chrono::seconds measured{1};

enum class Phase { warming, counting, over };

std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  require(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "sched_getaffinity");
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

/// Gives the number of messages that were counted.
double send_on(int core, Bursts& bursts, const std::atomic<Phase>& phase) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  require(sched_setaffinity(0, sizeof only, &only) == 0, "sched_setaffinity");
  while (phase == Phase::warming) bursts.run();
  double messages = 0;
  for (; phase == Phase::counting; messages += Bursts::length) bursts.run();
  return messages;
}

void measure(std::size_t count, bool shared) {
  const std::vector<int> cores = allowed_cores();
  require(count >= 1 && count <= std::min(cores.size(), Domain::pages), "a core for each thread");
  const std::vector<Domain> domains(shared ? 1 : count);
  std::deque<Bursts> bursts;
  for (std::size_t index = 0; index < count; ++index) {
    bursts.emplace_back(domains[index % domains.size()], IBV_WR_SEND, index);
  }

  std::atomic phase = Phase::warming;
  std::vector<double> messages(count);
  std::vector<std::jthread> threads(count);
  for (std::size_t index = 0; index < count; ++index) {
    threads[index] =
        std::jthread([&, index] { messages[index] = send_on(cores[index], bursts[index], phase); });
  }
  std::this_thread::sleep_for(warm_up);
  phase = Phase::counting;
  const auto start = Clock::now();
  std::this_thread::sleep_for(measured);
  phase = Phase::over;
  const double seconds = seconds_since(start);
  threads.clear();
  std::printf("millions_per_second %f\n",
              std::accumulate(messages.begin(), messages.end(), 0.0) / seconds / 1e6);
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  const std::string_view contexts = count == 3 ? words[2] : "";
  if (contexts != "shared" && contexts != "separate") {
    std::fputs("usage: threads_peer THREADS shared|separate\n", stderr);
    return 2;
  }
  weft::bench::measure(std::stoul(words[1]), contexts == "shared");
}
