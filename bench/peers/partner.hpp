// Queue pairs between two processes, which settle their numbers over a socket.
#pragma once

#include <sys/socket.h>

#include <array>

#include "verbs.hpp"

namespace weft::bench {

using Line = std::array<int, 2>;

inline Line make_line() {
  Line line{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, line.data()) == 0, "socketpair");
  return line;
}

/// Waits for the other process, which makes the same call, and gives its value.
inline std::uint32_t trade(int line, std::uint32_t value = 0) {
  require(write(line, &value, sizeof value) == sizeof value &&
              read(line, &value, sizeof value) == sizeof value,
          "the other process");
  return value;
}

/// Makes a queue pair with all its receives posted, as does the other process.
inline ibv_qp* connect_over(int line, const Domain& domain, ibv_cq* cq) {
  ibv_qp* const qp = domain.make_qp(cq);
  bring_up(qp, trade(line, qp->qp_num));
  post_receives(qp, domain.word(), depth);
  trade(line);
  return qp;
}

/// Polls until a completion of this kind has come, and replaces each receive.
inline void await(const Domain& domain, ibv_qp* qp, ibv_wc_opcode opcode) {
  for (ibv_wc done{};;) {
    if (ibv_poll_cq(qp->send_cq, 1, &done) == 0) continue;
    require(done.status == IBV_WC_SUCCESS, "a completion");
    if (done.opcode == IBV_WC_RECV) post_receives(qp, domain.word(), 1);
    if (done.opcode == opcode) return;
  }
}

/// One message each way. The send's completion may still be on its way afterwards.
inline void round_trip(const Domain& domain, ibv_qp* qp, bool leads) {
  ibv_sge piece = domain.word();
  ibv_send_wr request{
      .sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr* refused = nullptr;
  if (!leads) await(domain, qp, IBV_WC_RECV);
  require(ibv_post_send(qp, &request, &refused) == 0, "ibv_post_send");
  if (leads) await(domain, qp, IBV_WC_RECV);
}

/// Runs `play(line, leads)` here and in a child.
void play_both_sides(auto play) {
  const Line line = make_line();
  const pid_t child = start_child([&] {
    close(line[0]);
    play(line[1], false);
  });
  close(line[1]);
  play(line[0], true);
  await_child(child);
}

}  // namespace weft::bench
