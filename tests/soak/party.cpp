#include "party.hpp"

#include "rounds.hpp"

namespace suite {

void Party::hold(Conversation conversation) {
  memory.first(half).fill(is_server ? 1 : 0);
  memory.after(half).clear();
  try {
    conversation(*this);
  } catch (const GivenUp&) {
    table_.given_up = true;
  }
}

void Party::call(const std::function<int()>& verb, Where where) {
  count_step();
  for (bool first = true;; first = false) {
    const int result = verb();
    const int error = result == -1 ? errno : result;
    if (error == 0) return;
    // EAGAIN is pthread_create's word for it.
    const bool is_shortage = error == ENOMEM || error == EMFILE || error == EAGAIN;
    if (!is_shortage || !first || !shortage_has_begun()) ok(error, where);
    end_shortage();
  }
}

void Party::await(const std::function<bool()>& condition, const std::string& what, Where where) {
  count_step();
  const auto long_enough = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  const Pace pace;
  wait_until(
      [&] {
        pace.rest();
        if (table_.given_up) throw GivenUp{};
        if (shortage_has_begun() && std::chrono::steady_clock::now() > long_enough) end_shortage();
        return condition();
      },
      what, where);
}

void Party::meet(Where where) {
  const unsigned number = ++table_.meetings[is_server ? 1 : 0];
  await([&] { return table_.meetings[is_server ? 0 : 1] >= number; }, "the other party", where);
}

void Party::give_up(const std::string& reason, Where where) {
  if (table_.must_succeed) fail(reason + ", with no shortage", where);
  throw GivenUp{};
}

void Party::furnish(ibv_context* context) {
  pd = make([&] { return ibv_alloc_pd(context); });
  channel = make([&] { return ibv_create_comp_channel(context); });
  cq = make([&] { return ibv_create_cq(context, 4, nullptr, channel, 0); });
  call([&] { return ibv_resize_cq(cq, 64); });
  make([&] { return ibv_alloc_mw(pd, IBV_MW_TYPE_2); });
  ibv_srq_init_attr shared{.attr = {.max_wr = 4, .max_sge = 1}};
  make([&] { return ibv_create_srq(pd, &shared); });
  ibv_mr* const mr = make([&] { return try_register(pd, memory.data, memory.size, full_access); });
  own_card().memory = memory = {memory.data, memory.size, mr, mr->lkey, mr->rkey};
}

ibv_qp_init_attr Party::qp_request(ibv_qp_type type) const {
  return {.send_cq = cq, .recv_cq = cq, .cap = {8, 8, 1, 1, 0}, .qp_type = type};
}

ibv_wc Party::complete(ibv_wc_status status, Where where) {
  ibv_wc completion{};
  int count = 0;
  await([&] { return (count = ibv_poll_cq(cq, 1, &completion)) != 0; }, "a completion", where);
  EXPECT_EQ(count, 1);
  if (completion.status != status) give_up(ibv_wc_status_str(completion.status), where);
  return completion;
}

void Party::request(ibv_qp* qp) {
  const auto perform = [&](const Work& work, ibv_wc_status status = IBV_WC_SUCCESS) {
    call([&] { return try_post(qp, work); });
    complete(status);
  };
  const Buffer remote = peers_card().memory;
  perform(send_of(memory.first(half)));
  for (const std::size_t size : {8UL, half, half}) {
    memory.after(half).clear();
    perform(read_of(memory.slice(half, size), remote));
    EXPECT_TRUE(memory.slice(half, size).holds(1));
  }
  meet();
  perform(write_of(memory.first(half), remote));
  perform(fetch_add(memory.after(half), remote, 0));
  EXPECT_TRUE(memory.slice(half, 8).holds(0));
  meet();
  perform(read_of(memory.slice(half, 8), remote.after(remote.size)), IBV_WC_REM_ACCESS_ERR);
}

// This side sleeps on descriptors, so that its progress thread does the work.
void Party::respond(ibv_qp* qp) {
  await([&] { return is_readable(channel->fd); }, "a CQ event");
  ibv_cq* notified = nullptr;
  void* unused = nullptr;
  call([&] { return ibv_get_cq_event(channel, &notified, &unused); });
  ibv_ack_cq_events(notified, 1);
  EXPECT_EQ(complete().byte_len, half);
  EXPECT_TRUE(memory.after(half).holds(0));
  meet();
  meet();
  EXPECT_TRUE(memory.first(half).holds(0));
  await([&] { return is_readable(qp->context->async_fd); }, "an asynchronous event");
  ibv_async_event event{};
  call([&] { return ibv_get_async_event(qp->context, &event); });
  ibv_ack_async_event(&event);
  if (event.event_type != IBV_EVENT_QP_ACCESS_ERR) give_up(ibv_event_type_str(event.event_type));
}

void Party::exercise(ibv_qp* qp) {
  if (is_server) {
    call([&] { return try_receive(qp, {memory.after(half)}); });
    call([&] { return ibv_req_notify_cq(cq, 0); });
  }
  meet();
  is_server ? respond(qp) : request(qp);
  meet();
}

}  // namespace suite
