#include "traffic.hpp"

#include "rounds.hpp"

namespace suite {

void Traffic::prepare() {
  make_qp({.depth = 8});
  source_ = verbs().buffer(largest, 0);
  echo_ = verbs().buffer(largest + 8, IBV_ACCESS_LOCAL_WRITE);
  inbox_ = verbs().buffer(largest, IBV_ACCESS_LOCAL_WRITE);
  window_ = verbs().buffer(largest + 8);
  verbs().receive(inbox_);
}

void Traffic::dial(const Endpoint& server, std::uint8_t ack_timeout) {
  resolve(server);
  ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, 1));
  prepare();
  rdma_conn_param request = parameters();
  ok(rdma_connect(id, &request));
}

void Traffic::answer() {
  take_request();
  prepare();
  rdma_conn_param reply = parameters();
  ok(rdma_accept(id, &reply));
}

Buffer Traffic::finish() {
  expect(RDMA_CM_EVENT_ESTABLISHED);
  return window_;
}

void Traffic::start_lap() {
  const auto post = [&](Work work) { verbs().post(work.id(posted_++)); };
  const bool may_send = outward_.delivered == sent_;
  if (may_send) {
    size_ = size_of(++sent_);
    post(write_of(source_.first(size_).fill(sent_), remote_));
  }
  echo_.first(size_).clear();
  post(read_of(echo_.first(size_), remote_));
  if (!may_send) return;
  post(fetch_add(echo_.after(largest), remote_.after(largest), 1));
  post(send_of(source_.first(size_)));
}

void Traffic::check_send(const ibv_wc& completion) {
  EXPECT_EQ(completion.wr_id, completed_++);
  if (outward_.error != IBV_WC_SUCCESS) {
    EXPECT_EQ(completion.status, IBV_WC_WR_FLUSH_ERR);
  } else if (completion.status != IBV_WC_SUCCESS) {
    outward_.error = completion.status;
  } else if (completion.opcode == IBV_WC_RDMA_READ) {
    EXPECT_TRUE(echo_.first(size_).holds(sent_)) << "A READ gave wrong bytes";
  } else if (completion.opcode == IBV_WC_FETCH_ADD) {
    EXPECT_EQ(echo_.after(largest).word(), sent_ - 1);
  } else if (completion.opcode == IBV_WC_SEND) {
    ++outward_.laps;
  }
}

void Traffic::check_receive(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    EXPECT_EQ(completion.status, IBV_WC_WR_FLUSH_ERR);
    receive_flushed_ = true;
    return;
  }
  const unsigned message = inward_.delivered + 1;
  EXPECT_EQ(completion.byte_len, size_of(message));
  EXPECT_TRUE(inbox_.first(completion.byte_len).holds(message)) << "A SEND gave wrong bytes";
  EXPECT_TRUE(window_.first(completion.byte_len).holds(message)) << "A WRITE gave wrong bytes";
  verbs().receive(inbox_);
  inward_.delivered = message;
}

void Traffic::advance() {
  const auto drain = [this](ibv_cq* cq, void (Traffic::*check)(const ibv_wc&)) {
    for (ibv_wc completion{};;) {
      const int count = ibv_poll_cq(cq, 1, &completion);
      if (count == 0) return;
      EXPECT_EQ(count, 1);
      (this->*check)(completion);
    }
  };
  drain(verbs().send_cq, &Traffic::check_send);
  drain(verbs().recv_cq, &Traffic::check_receive);
  if (completed_ == posted_ && outward_.error == IBV_WC_SUCCESS) start_lap();
}

void Traffic::expect_flush() {
  const Pace pace;
  wait_until([&] { return pace.rest(), advance(), completed_ == posted_ && receive_flushed_; },
             "the flush");
  EXPECT_EQ(state_of(id->qp), IBV_QPS_ERR);
}

void Traffic::withdraw() {
  verbs().destroy(window_.mr);
  window_.clear();
}

}  // namespace suite
