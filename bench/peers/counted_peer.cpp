// counted_peer send|write|read: the instructions for each 8-byte message of a burst, both ends
// together, in `post`, `poll` and for SENDs `repost`, and `wr`, which is a post by ibv_wr_*.
// counted_peer idle PEERS: those of an empty `poll`, with so many idle peer processes.
// Each line has the lower quartile, the least and the most of the samples.
#include "bursts.hpp"
#include "callgrind.hpp"
#include "partner.hpp"

namespace weft::bench {
namespace {

constexpr int samples = 41;
// Ending a sample looks like a program that has stopped polling, so each begins with a run-up.
constexpr int run_up_bursts = 40;
constexpr int polls_per_sample = 4096;

void count_bursts(ibv_wr_opcode opcode) {
  const Domain domain;
  Bursts bursts(domain, opcode);
  std::vector<std::string> steps{"post", "poll"};
  if (opcode == IBV_WR_SEND) steps.insert(steps.end(), {"repost", "wr"});
  put_other_threads_last();
  for (int sample = 0; sample < samples; ++sample) {
    for (const std::string& counted : steps) {
      const auto step = [&](std::string_view name, auto body) {
        name == counted ? count(body) : body();
      };
      const bool built = counted == "wr";
      const auto post = [&] { built ? bursts.build_and_post() : bursts.post(); };
      for (int burst = 0; burst < run_up_bursts; ++burst) {
        post();
        bursts.finish();
      }
      step(built ? "wr" : "post", post);
      step("poll", [&] { bursts.poll(); });
      bursts.check();
      step("repost", [&] { bursts.repost(); });
      end_sample(counted, Bursts::length);
    }
  }
}

/// Trades a message each way, and sleeps until the line closes.
void be_idle_peer(int line) {
  const Domain domain;
  ibv_qp* const qp = connect_over(line, domain, domain.make_cq());
  round_trip(domain, qp, true);
  char nothing = 0;
  require(read(line, &nothing, 1) == 0, "the other process");
}

void count_empty_polls(int peers) {
  const Domain domain;
  ibv_cq* const cq = domain.make_cq();
  std::vector<std::pair<pid_t, int>> children;
  for (int peer = 0; peer < peers; ++peer) {
    const Line line = make_line();
    children.emplace_back(start_program({own_program(), "peer", std::to_string(line[1])}, line[1]),
                          line[0]);
    close(line[1]);
    ibv_qp* const qp = connect_over(line[0], domain, cq);
    round_trip(domain, qp, false);
    await(domain, qp, IBV_WC_SEND);
  }
  const auto poll = [cq] {
    ibv_wc done{};
    for (int left = polls_per_sample; left > 0; --left) {
      require(ibv_poll_cq(cq, 1, &done) == 0, "an empty poll");
    }
  };
  put_other_threads_last();
  for (int sample = 0; sample < samples; ++sample) {
    poll();
    count(poll);
    end_sample("poll", polls_per_sample);
  }
  for (const auto& [child, line] : children) {
    close(line);
    await_child(child);
  }
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  using namespace weft::bench;
  const std::map<std::string_view, ibv_wr_opcode> opcodes{
      {"send", IBV_WR_SEND}, {"write", IBV_WR_RDMA_WRITE}, {"read", IBV_WR_RDMA_READ}};
  const std::string_view mode = count >= 2 ? words[1] : "";
  const bool is_burst = count == 2 && opcodes.contains(mode);
  if (count == 3 && mode == "peer") {
    be_idle_peer(std::stoi(words[2]));
  } else if (!is_burst && (count != 3 || mode != "idle")) {
    std::fputs("usage: counted_peer send|write|read, or counted_peer idle PEERS\n", stderr);
    return 2;
  } else if (RUNNING_ON_VALGRIND == 0) {
    report_instructions({words + 1, words + count});
  } else if (is_burst) {
    count_bursts(opcodes.at(mode));
  } else {
    count_empty_polls(std::stoi(words[2]));
  }
}
