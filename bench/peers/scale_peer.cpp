// scale_peer QPS REGIONS: two processes with so many connected queue pairs and regions. Prints the
// memory and the set-up time of each queue pair, and the latency of one that is busy.
#include <sys/resource.h>

#include <fstream>
#include <string>

#include "partner.hpp"

namespace weft::bench {
namespace {

double resident_kibibytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize() / 1024;
}

/// Gives the last. The time that the two processes take to swap numbers is left out.
ibv_qp* connect_crowd(int line, bool leads, const Domain& domain, ibv_cq* cq, std::size_t count) {
  std::vector<ibv_qp*> qps(count);
  std::vector<std::uint32_t> peers(count);
  const double before = resident_kibibytes();
  auto start = Clock::now();
  for (ibv_qp*& qp : qps) qp = domain.make_qp(cq);
  const double making = seconds_since(start);
  for (std::size_t index = 0; index < count; ++index)
    peers[index] = trade(line, qps[index]->qp_num);
  start = Clock::now();
  for (std::size_t index = 0; index < count; ++index) {
    bring_up(qps[index], peers[index]);
    post_receives(qps[index], domain.word(), depth);
  }
  if (leads) {
    std::printf("set_up_microseconds %f\n", (making + seconds_since(start)) / count * 1e6);
    std::printf("kibibytes %f\n", (resident_kibibytes() - before) / count);
  }
  return qps.back();
}

void play(int line, bool leads, int qps, int regions) {
  Domain domain;
  ibv_cq* const cq = domain.make_cq();
  // The first also pays for what the two processes share.
  ibv_qp* busy = connect_over(line, domain, cq);
  if (qps > 1) busy = connect_crowd(line, leads, domain, cq, qps - 1);
  for (int count = 1; count < regions; ++count) domain.add_region(message_size);
  trade(line);

  const auto turn = [&] { round_trip(domain, busy, leads); };
  if (leads) report_latency(turn);
  for (int count = 0; !leads && count < round_trips; ++count) turn();
  trade(line);
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  using namespace weft::bench;
  require(count == 3, "usage: scale_peer QPS REGIONS");
  const rlimit usual{1024, 1024};
  require(setrlimit(RLIMIT_NOFILE, &usual) == 0, "setrlimit");
  play_both_sides(
      [&](int line, bool leads) { play(line, leads, std::stoi(words[1]), std::stoi(words[2])); });
}
