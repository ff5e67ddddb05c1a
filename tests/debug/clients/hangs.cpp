// Waits that never end, and refusals and losses that lead to them.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "rig.hpp"

namespace {

void sleep_on(const Connection::End& end) {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  require(ibv_get_cq_event(end.events, &cq, &context) == 0);
  ibv_ack_cq_events(cq, 1);
}

bool has_completion(ibv_cq* cq) {
  ibv_wc wc{};
  return ibv_poll_cq(cq, 1, &wc) == 1;
}

void receive_at_server(const Pair& pair, std::size_t place = 0) {
  require(post_receive(pair.server.qp, pair.target.part(64 * place, 64), place) == 0);
}

/// When it returns, the server's CQ holds the message.
void deliver(const Pair& pair, unsigned flags = 0) {
  require(post_send(pair.client.qp, pair.source.part(0, 64), IBV_SEND_SIGNALED | flags) == 0);
  require(succeeds_in_the_end(pair.client.cq));
}

SCENARIO(polled_before_arming) {
  const Pair pair({.has_channels = true});
  receive_at_server(pair);
  require(!has_completion(pair.server.cq));
  deliver(pair);
  ibv_req_notify_cq(pair.server.cq, 0);
  if (!fixed || !has_completion(pair.server.cq)) sleep_on(pair.server);
  return 0;
}

SCENARIO(armed_after_posting) {
  const Pair pair({.has_channels = true});
  // The completion may also come after the arming, so this goes on until it is stopped.
  do {
    receive_at_server(pair);
    if (fixed) ibv_req_notify_cq(pair.client.cq, 0);
    post_send(pair.client.qp, pair.source.part(0, 64));
    require(succeeds(pair.server.cq));
    usleep(1000);  // other work
    if (!fixed) ibv_req_notify_cq(pair.client.cq, 0);
    sleep_on(pair.client);
    require(succeeds(pair.client.cq));
  } while (!fixed);
  return 0;
}

SCENARIO(unsolicited_message_awaited) {
  const Pair pair({.has_channels = true});
  receive_at_server(pair);
  ibv_req_notify_cq(pair.server.cq, 1);
  deliver(pair, fixed ? IBV_SEND_SOLICITED : 0);
  sleep_on(pair.server);
  return succeeds(pair.server.cq) ? 0 : 1;
}

SCENARIO(never_armed_again) {
  const Pair pair({.has_channels = true});
  for (std::size_t turn = 0; turn < 2; ++turn) {
    if (fixed || turn == 0) ibv_req_notify_cq(pair.server.cq, 0);
    receive_at_server(pair);
    deliver(pair);
    sleep_on(pair.server);
    require(succeeds(pair.server.cq));
  }
  return 0;
}

SCENARIO(one_completion_for_each_event) {
  const Pair pair({.has_channels = true});
  constexpr std::size_t messages = 3;
  ibv_req_notify_cq(pair.server.cq, 0);
  for (std::size_t place = 0; place < messages; ++place) {
    receive_at_server(pair, place);
    deliver(pair);
  }
  for (std::size_t taken = 0; taken < messages;) {
    sleep_on(pair.server);
    ibv_req_notify_cq(pair.server.cq, 0);
    taken += has_completion(pair.server.cq) ? 1 : 0;
    while (fixed && has_completion(pair.server.cq)) ++taken;
  }
  return 0;
}

SCENARIO(event_acknowledged_on_another_cq) {
  const Pair pair({.has_channels = true});
  ibv_req_notify_cq(pair.server.cq, 0);
  receive_at_server(pair);
  deliver(pair);
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  require(ibv_get_cq_event(pair.server.events, &cq, &context) == 0);
  ibv_ack_cq_events(fixed ? cq : pair.client.cq, 1);
  return 0;
}

SCENARIO(more_sends_than_receives) {
  const Pair pair;
  constexpr std::size_t in_flight = 8;
  for (std::size_t place = 0; place < (fixed ? in_flight : 4); ++place)
    receive_at_server(pair, place);
  for (std::size_t count = 0; count < in_flight; ++count) deliver(pair);
  return 0;
}

SCENARIO(repost_put_off) {
  const Pair pair;
  receive_at_server(pair);
  deliver(pair);
  require(succeeds(pair.server.cq));
  // It would post the buffer again along with its next send, which never comes.
  if (fixed) receive_at_server(pair);
  deliver(pair);
  return 0;
}

/// Takes a queue pair through RESET to where it was.
void connect_again(ibv_qp* qp, int psn) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr sizes{};
  require(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &sizes) == 0);
  attributes.sq_psn = attributes.rq_psn = psn;
  const auto move = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    require(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask) == 0);
  };
  move(IBV_QPS_RESET, 0);
  move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC);
}

SCENARIO(no_receives_after_a_reset) {
  const Pair pair;
  receive_at_server(pair);
  connect_again(pair.client.qp, 100);
  connect_again(pair.server.qp, 100);
  if (fixed) receive_at_server(pair);
  deliver(pair);
  return 0;
}

SCENARIO(lost_request_without_a_timeout) {
  const Pair pair({.timeout = static_cast<std::uint8_t>(0)});
  connect_again(pair.client.qp, 100);
  ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
  if (fixed) {
    connect_again(pair.server.qp, 100);
  } else {
    require(ibv_modify_qp(pair.server.qp, &failed, IBV_QP_STATE) == 0);
  }
  pair.write();
  return succeeds_in_the_end(pair.client.cq) ? 0 : 1;
}

SCENARIO(send_before_its_receive) {
  const Pair pair({.server_rnr_retries = 0});
  if (fixed) receive_at_server(pair);
  deliver(pair);
  return 0;
}

SCENARIO(rnr_retries_set_on_the_wrong_side) {
  const std::uint8_t at_server = fixed ? 7 : 0;
  const Pair pair({.client_rnr_retries = 7, .server_rnr_retries = at_server});
  post_send(pair.client.qp, pair.source.part(0, 64));
  // The server is late: the corrected program lets the sender try, and the other waits for its end.
  if (fixed) receive_at_server(pair);
  return succeeds(pair.client.cq) ? 0 : 1;
}

SCENARIO(post_repeated_without_polling) {
  const Pair pair({.depth = 4});
  for (int posted = 0; posted < 40;) {
    if (pair.write() == 0) {
      ++posted;
    } else if (!fixed || !has_completion(pair.client.cq)) {
      usleep(1000);
    }
  }
  return 0;
}

SCENARIO(window_opened_by_the_reply) {
  const Pair pair({.depth = 4});
  for (int turn = 0; turn < 20; ++turn) {
    receive_at_server(pair);
    if (post_send(pair.client.qp, pair.source.part(0, 64)) == ENOMEM) return 1;
    // The message has arrived, but only its own completion frees its place in the queue.
    require(succeeds(pair.server.cq));
    if (fixed) require(succeeds(pair.client.cq));
  }
  return 0;
}

SCENARIO(acknowledgements_left_out_of_the_depth) {
  constexpr std::uint32_t writes = 5;
  const Pair pair({.depth = fixed ? writes + 1 : writes});
  for (std::uint32_t count = 0; count < writes; ++count) require(pair.write() == 0);
  receive_at_server(pair);
  return post_send(pair.client.qp, pair.source.part(0, 8)) == 0 ? 0 : 1;
}

SCENARIO(datagram_before_its_receive) {
  Endpoint endpoint;
  const Buffer inbox(endpoint.pd);
  ibv_ah* const address = endpoint.own_address();
  if (fixed) post_receive(endpoint.qp, inbox.part(0, 64));
  endpoint.send(address, 1);
  require(succeeds_in_the_end(endpoint.cq));
  endpoint.hang_up();
  return ibv_destroy_ah(address);
}

SCENARIO(request_never_read) {
  const Connection link;
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(link.channel, &id, nullptr, RDMA_PS_TCP) == 0);
  resolve(id, rdma_get_src_port(link.listener));
  rdma_ack_cm_event(next_event(link.channel, RDMA_CM_EVENT_ADDR_RESOLVED));
  require(rdma_resolve_route(id, 1000) == 0);
  rdma_ack_cm_event(next_event(link.channel, RDMA_CM_EVENT_ROUTE_RESOLVED));
  ibv_qp_init_attr sizes{.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  require(rdma_create_qp(id, link.pd, &sizes) == 0 && rdma_connect(id, nullptr) == 0);
  if (fixed) {
    rdma_cm_event* const request = next_event(link.server_channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    rdma_cm_id* const asker = request->id;
    rdma_ack_cm_event(request);
    require(rdma_reject(asker, nullptr, 0) == 0 && rdma_destroy_id(asker) == 0);
  }
  rdma_ack_cm_event(next_event(link.channel, RDMA_CM_EVENT_REJECTED));
  rdma_destroy_ep(id);
  return 0;
}

SCENARIO(disconnect_never_answered) {
  const Connection link;
  require(rdma_disconnect(link.client.id) == 0);
  rdma_ack_cm_event(next_event(link.server_channel, RDMA_CM_EVENT_DISCONNECTED));
  if (fixed) require(rdma_disconnect(link.server.id) == 0);
  rdma_ack_cm_event(next_event(link.channel, RDMA_CM_EVENT_DISCONNECTED));
  return 0;
}

/// Nothing is wrong here: the messages have yet to be sent.
SCENARIO(idle) {
  const Pair pair({.has_channels = true});
  receive_at_server(pair);
  ibv_req_notify_cq(pair.server.cq, 0);
  std::puts("waiting");
  sleep_on(pair.server);
  return 0;
}

}  // namespace
