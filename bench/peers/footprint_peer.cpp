// footprint_peer MESSAGES: the resident shared memory of two processes that have sent each other
// so many small messages.
#include <fstream>
#include <sstream>
#include <string>

#include "partner.hpp"

namespace weft::bench {
namespace {

/// Each process has its share of a page, so the sum over both counts every page once.
std::uint32_t share_in_kibibytes() {
  std::ifstream mappings("/proc/self/smaps");
  require(mappings.is_open(), "smaps");
  std::uint32_t total = 0;
  bool is_shared = false;
  for (std::string line; std::getline(mappings, line);) {
    std::string first;
    std::string second;
    std::istringstream(line) >> first >> second;
    if (!first.ends_with(':')) is_shared = second.ends_with('s');
    if (is_shared && first == "Pss:") total += std::stoul(second);
  }
  return total;
}

void play(int line, bool leads, int messages) {
  const Domain domain;
  ibv_qp* const qp = connect_over(line, domain, domain.make_cq());
  for (int count = 0; count < messages; ++count) round_trip(domain, qp, leads);
  trade(line);
  const std::uint32_t ours = share_in_kibibytes();
  const std::uint32_t theirs = trade(line, ours);
  if (leads) std::printf("kibibytes %u\n", ours + theirs);
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  using namespace weft::bench;
  require(count == 2, "usage: footprint_peer MESSAGES");
  play_both_sides([&](int line, bool leads) { play(line, leads, std::stoi(words[1])); });
}
