// The descriptors that programs wait on behave like the kernel's.

#include <fcntl.h>
#include <poll.h>

#include <csignal>
#include <latch>
#include <thread>

#include "harness/cm.hpp"
#include "harness/pair.hpp"

namespace suite {
namespace {

struct EventDescriptor : Alone {
  ibv_comp_channel* channel = own(ibv_create_comp_channel(context));
  ibv_cq* cq = make_cq(16, channel);

  EventDescriptor() { loop_back({.send_cq = cq}); }

  void notify() {
    ok(ibv_req_notify_cq(cq, 0));
    post_nothing();
    expect_completion(cq);
  }

  bool take_notification() {
    ibv_cq* woken = nullptr;
    void* unused = nullptr;
    if (ibv_get_cq_event(channel, &woken, &unused) != 0) return false;
    ibv_ack_cq_events(woken, 1);
    return true;
  }
};

SCENARIO(EventDescriptor, IsNeverWritable) {
  const CmNode cm;
  for (const int descriptor : {channel->fd, context->async_fd, cm.channel->fd}) {
    pollfd watch{.fd = descriptor, .events = POLLIN | POLLOUT};
    EXPECT_EQ(poll(&watch, 1, 0), 0);
  }
}

SCENARIO(EventDescriptor, SendsSigioWhenAsked) {
  sigset_t io;
  sigemptyset(&io);
  sigaddset(&io, SIGIO);
  ok(pthread_sigmask(SIG_BLOCK, &io, nullptr));
  const f_owner_ex this_thread{F_OWNER_TID, gettid()};  // others have not blocked the signal
  ok(fcntl(channel->fd, F_SETOWN_EX, &this_thread));
  ok(fcntl(channel->fd, F_SETFL, O_ASYNC));
  notify();
  const timespec patience{.tv_sec = 10};
  EXPECT_EQ(sigtimedwait(&io, nullptr, &patience), SIGIO);
  EXPECT_TRUE(take_notification());
  ok(fcntl(channel->fd, F_SETFL, 0));
}

SCENARIO(EventDescriptor, KeepsThousandsOfUnreadEvents) {
  constexpr int unread = 9000;
  make_nonblocking(channel->fd);
  for (int count = 0; count < unread; ++count) notify();
  int taken = 0;
  while (take_notification()) ++taken;
  EXPECT_EQ(taken, unread);
}

SCENARIO(EventDescriptor, IsQuietOnceThousandsOfEventsAreWithdrawn) {
  for (int count = 0; count < 3000; ++count) notify();
  destroy(qp);
  destroy(cq);
  EXPECT_FALSE(is_readable(channel->fd));
}

// The thread is late on purpose. A machine that is busy can make it too late, but not every time.
struct EventThread {};

SCENARIO(EventThread, GetsTheEventThatItsPollSawWhileAnotherThreadDestroysTheId) {
  CmNode side;
  make_nonblocking(side.channel->fd);
  bool served = false;
  for (int round = 0; round < 200 && !served; ++round) {
    rdma_cm_id* const id = side.make_id();
    std::latch seen(1);
    std::jthread reader([&] {
      expect_cm_event(side.channel, RDMA_CM_EVENT_ADDR_RESOLVED);
      ok(rdma_resolve_route(id, 1000));
      wait_readable(side.channel->fd);
      seen.count_down();
      std::this_thread::sleep_for(std::chrono::milliseconds{2});
      rdma_cm_event* event = nullptr;
      served = rdma_get_cm_event(side.channel, &event) == 0 && rdma_ack_cm_event(event) == 0;
    });
    ok(rdma_resolve_addr(id, nullptr, Endpoint().native(), 1000));
    seen.wait();
    side.ids.destroy(id);
  }
  EXPECT_TRUE(served);
}

}  // namespace
}  // namespace suite
