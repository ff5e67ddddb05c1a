// Completion queues, completion channels and asynchronous events.

#include <sys/epoll.h>

#include <array>
#include <thread>

#include "harness/pair.hpp"

namespace suite {
namespace {

struct Cq : Alone {
  /// Carries out `count` requests, numbered from 0, and leaves their completions in the send CQ.
  void complete_without_polling(unsigned count) {
    for (unsigned id = 0; id < count; ++id) post_nothing(id);
    receive(memory);
    post(send_of({}).unsignaled());
    received();
  }
};

SCENARIO(Cq, GivesNoMoreThanAskedForAndInOrder) {
  loop_back();
  EXPECT_TRUE(is_empty(send_cq));
  complete_without_polling(10);
  std::array<ibv_wc, 3> batch{};
  std::uint64_t next = 0;
  wait_until(
      [&] {
        const int count = ibv_poll_cq(send_cq, batch.size(), batch.data());
        for (int i = 0; i < count; ++i) EXPECT_EQ(batch.at(i).wr_id, next++);
        return next == 10;
      },
      "ten completions");
}

SCENARIO(Cq, KeepsItsCompletionsWhenResized) {
  ibv_cq* const cq = make_cq(8);
  loop_back({.send_cq = cq});
  complete_without_polling(6);
  ok(ibv_resize_cq(cq, 100));
  EXPECT_GE(cq->cqe, 100);
  complete_without_polling(90);
  for (const unsigned count : {6, 90}) {
    for (unsigned id = 0; id < count; ++id) EXPECT_EQ(sent().wr_id, id);
  }
  ok(ibv_resize_cq(cq, 4));
  post_nothing();
  sent();
}

SCENARIO(Cq, CannotShrinkBelowWhatItHolds) {
  loop_back();
  for (unsigned id = 0; id < 40; ++id) ok(try_receive(qp, {memory}, id));
  for (unsigned id = 0; id < 40; ++id) perform(send_of({}));
  expect_error(ibv_resize_cq(recv_cq, 2), EINVAL);
  expect_error(ibv_resize_cq(recv_cq, device.max_cqe + 1), EINVAL);
  for (unsigned id = 0; id < 40; ++id) EXPECT_EQ(received().wr_id, id);
}

SCENARIO(Cq, ThatOverrunsRaisesAnEventAndIsDead) {
  ibv_cq* const cq = make_cq(4);
  const auto too_many = static_cast<std::uint32_t>(2 * cq->cqe + 2);
  loop_back({.depth = too_many, .send_cq = cq});
  for (unsigned id = 0; id < too_many; ++id) post_nothing(id);
  EXPECT_EQ(expect_event(IBV_EVENT_CQ_ERR).element.cq, cq);
  expect_explanation();
  std::vector<ibv_wc> all(too_many);
  EXPECT_LE(ibv_poll_cq(cq, static_cast<int>(all.size()), all.data()), cq->cqe + 1);
  try_post(qp, write_of({}, memory));
  expect_steady([&] { return ibv_poll_cq(cq, 1, all.data()) <= 0; });
}

SCENARIO(Cq, LosesTheCompletionsOfAQueuePairThatIsResetOrDestroyed) {
  for (const bool reset : {true, false}) {
    loop_back();
    ibv_qp* const leaver = qp;
    receive(memory, 1);
    perform(send_of({}));
    loop_back();
    receive(memory, 2);
    perform(send_of({}));
    ok(reset ? move_to(leaver, IBV_QPS_RESET) : release(disown(leaver)));
    EXPECT_EQ(received().wr_id, 2U);
    EXPECT_TRUE(is_empty(recv_cq));
  }
}

/// Bob sends, and Alice waits on a channel.
struct Channel : Pair {
  ibv_comp_channel* channel = alice.own(ibv_create_comp_channel(alice.context));
  ibv_cq* cq = alice.make_cq(16, channel);

  Channel() { connect({.recv_cq = cq}, {}); }

  Pending<void> start_message(ibv_send_flags flag = {}) {
    alice.receive(sink);
    return bob.start([=](Node& self) { self.perform(send_of({}).flag(flag)); });
  }

  void take_notification() {
    ibv_cq* woken = nullptr;
    void* cq_context = nullptr;
    ok(ibv_get_cq_event(channel, &woken, &cq_context));
    EXPECT_EQ(woken, cq);
    EXPECT_EQ(cq_context, &alice);
  }

  void expect_notification() {
    take_notification();
    ibv_ack_cq_events(cq, 1);
  }
};

SCENARIO(Channel, WakesABlockedReaderEveryTime) {
  for (int round = 0; round < 200; ++round) {
    ok(ibv_req_notify_cq(cq, 0));
    const auto message = start_message();
    expect_notification();
    EXPECT_FALSE(is_empty(cq));
    message.get();
  }
}

SCENARIO(Channel, NotifiesOnceForEachArming) {
  start_message().get();
  alice.received();
  EXPECT_FALSE(is_readable(channel->fd));
  ok(ibv_req_notify_cq(cq, 0));
  start_message().get();
  start_message().get();
  wait_readable(channel->fd);
  expect_notification();
  alice.received();
  alice.received();
  EXPECT_FALSE(is_readable(channel->fd));
}

SCENARIO(Channel, WorksWithEdgeTriggeredEpollAndWithoutBlocking) {
  make_nonblocking(channel->fd);
  const int poller = epoll_create1(0);
  epoll_event event{.events = EPOLLIN | EPOLLET};
  ok(epoll_ctl(poller, EPOLL_CTL_ADD, channel->fd, &event));
  for (int round = 0; round < 3; ++round) {
    ibv_cq* woken = nullptr;
    void* cq_context = nullptr;
    EXPECT_EQ(ibv_get_cq_event(channel, &woken, &cq_context), -1);
    EXPECT_EQ(errno, EAGAIN);
    ok(ibv_req_notify_cq(cq, 0));
    const auto message = start_message();
    EXPECT_EQ(epoll_wait(poller, &event, 1, 30'000), 1);
    expect_notification();
    alice.received();
    message.get();
  }
  close(poller);
}

SCENARIO(Channel, ArmedForSolicitedIgnoresOtherMessages) {
  ok(ibv_req_notify_cq(cq, 1));
  start_message().get();
  alice.received();
  EXPECT_FALSE(is_readable(channel->fd));
  start_message(IBV_SEND_SOLICITED).get();
  expect_notification();
}

SCENARIO(Channel, ArmedForSolicitedReportsAFailedCompletion) {
  ok(ibv_req_notify_cq(cq, 1));
  alice.receive(sink);
  ok(move_to(alice.qp, IBV_QPS_ERR));
  wait_readable(channel->fd);
  expect_notification();
  alice.received(IBV_WC_WR_FLUSH_ERR);
}

/// The completion comes between the last poll and the arming, and the program then sleeps.
struct ArmedLate : Channel {
  /// A READ behind the message shows that Alice's adapter has completed the receive.
  void deliver(ibv_send_flags flag = {}) {
    start_message(flag).get();
    bob([](Node& self) { self.perform(read_of({}, {})); });
  }

  void expect_event_on_arming(bool solicited_only, bool expected) {
    ok(ibv_req_notify_cq(cq, solicited_only ? 1 : 0));
    EXPECT_EQ(is_readable(channel->fd), expected);
    if (expected) expect_notification();
  }
};

SCENARIO(ArmedLate, RaisesOneEventForWhatCameSinceTheLast) {
  for (int round = 0; round < 3; ++round) {
    deliver();
    deliver();
    expect_event_on_arming(false, true);
  }
  expect_event_on_arming(false, false);
}

SCENARIO(ArmedLate, RaisesNoneForWhatWasPolled) {
  deliver();
  alice.received();
  expect_event_on_arming(false, false);
}

SCENARIO(ArmedLate, ForSolicitedFindsOneAmongOthers) {
  deliver();
  deliver(IBV_SEND_SOLICITED);
  deliver();
  expect_event_on_arming(true, true);
  deliver();
  expect_event_on_arming(true, false);
  expect_event_on_arming(false, true);
}

SCENARIO(ArmedLate, ForSolicitedFindsAFailure) {
  alice.receive(sink);
  ok(move_to(alice.qp, IBV_QPS_ERR));
  expect_event_on_arming(true, true);
}

SCENARIO(ArmedLate, StillKnowsWhatIsNewAfterAResize) {
  deliver();
  ok(ibv_resize_cq(cq, 100));
  expect_event_on_arming(false, true);
  ok(ibv_resize_cq(cq, 1000));
  expect_event_on_arming(false, false);
}

SCENARIO(ArmedLate, AlwaysWakesAProgramThatDoesNotPollAgain) {
  for (int round = 0; round < 200; ++round) {
    const auto message = start_message();
    while (is_empty(cq)) {
      if (round % 2 == 0) std::this_thread::yield();
      ok(ibv_req_notify_cq(cq, 0));
      wait_readable(channel->fd);
      expect_notification();
    }
    message.get();
  }
}

SCENARIO(Channel, DropsTheUnreadEventsOfADestroyedQueue) {
  ok(ibv_req_notify_cq(cq, 0));
  start_message().get();
  wait_readable(channel->fd);
  alice.destroy(alice.qp);
  alice.destroy(cq);
  EXPECT_FALSE(is_readable(channel->fd));
}

template <class Object>
void expect_destroy_waits_for(Object* object, const std::function<void()>& acknowledge) {
  expect_blocked_until([=] { ok(release(object)); },
                       [&] {
                         expect_explanation();
                         acknowledge();
                       });
}

SCENARIO(Channel, DestroyingAQueueWaitsUntilItsEventsAreAcknowledged) {
  ok(ibv_req_notify_cq(cq, 0));
  start_message().get();
  take_notification();
  alice.destroy(alice.qp);
  expect_destroy_waits_for(alice.disown(cq), [&] { ibv_ack_cq_events(cq, 1); });
}

struct AsyncEvent : Alone {
  void raise_event() {
    loop_back({.srq = make_srq(1)});
    ok(move_to(qp, IBV_QPS_ERR));
  }
};

SCENARIO(AsyncEvent, CanBeReadWithoutBlocking) {
  make_nonblocking(context->async_fd);
  ibv_async_event event{};
  EXPECT_EQ(ibv_get_async_event(context, &event), -1);
  EXPECT_EQ(errno, EAGAIN);
  raise_event();
  EXPECT_EQ(expect_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, qp);
  EXPECT_FALSE(is_readable(context->async_fd));
}

SCENARIO(AsyncEvent, GoesOnlyToTheContextOfItsObject) {
  const Node bystander;
  raise_event();
  expect_event(IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_FALSE(is_readable(bystander.context->async_fd));
}

SCENARIO(AsyncEvent, ThatWasNotReadGoesWithItsObject) {
  raise_event();
  wait_readable(context->async_fd);
  destroy(qp);
  EXPECT_FALSE(is_readable(context->async_fd));
}

SCENARIO(AsyncEvent, ThatWasNotAcknowledgedDelaysDestroy) {
  raise_event();
  ibv_async_event event = take_event(IBV_EVENT_QP_LAST_WQE_REACHED);
  expect_destroy_waits_for(disown(qp), [&] { ibv_ack_async_event(&event); });
}

}  // namespace
}  // namespace suite
