// threads SCENARIO: a program for ThreadSanitizer. Its threads are ordered by verbs alone.
//
// The scenarios that are called race-* have a race on `contested`, and the others have none.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>
#include <vector>

int contested = 0;

namespace {

constexpr std::size_t largest = 100'000;
constexpr std::array<std::uint32_t, 3> sizes{8, 1000, largest};

void require(bool condition, int line = __builtin_LINE()) {
  if (condition) return;
  std::fprintf(stderr, "line %d failed: %s\n", line, std::strerror(errno));
  std::_Exit(1);
}

/// Lets a thread go after another, in a way that orders nothing.
class Turn {
 public:
  void give() { given_.store(true, std::memory_order_relaxed); }
  void await() const {
    while (!given_.load(std::memory_order_relaxed)) sched_yield();
  }

 private:
  std::atomic<bool> given_{false};
};

/// Gives the event's id.
rdma_cm_id* expect(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel, &event) == 0 && event->event == type);
  rdma_cm_id* const id = event->id;
  require(rdma_ack_cm_event(event) == 0);
  return id;
}

struct End {
  rdma_event_channel* events = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  std::vector<char> bytes = std::vector<char>(largest);
  ibv_mr* region = nullptr;

  void equip() {
    ibv_qp_init_attr request{};
    request.cap = {4, 4, 1, 1, 0};
    request.qp_type = IBV_QPT_RC;
    request.sq_sig_all = 1;
    require(rdma_create_qp(id, nullptr, &request) == 0);
    region = ibv_reg_mr(id->pd, bytes.data(), largest,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    require(region != nullptr);
  }

  ibv_sge piece(std::uint32_t size) const {
    return {reinterpret_cast<std::uintptr_t>(region->addr), size, region->lkey};
  }

  void post(ibv_wr_opcode opcode, std::uint32_t size, const End& other) const {
    ibv_sge local = piece(size);
    ibv_send_wr request{};
    request.sg_list = &local;
    request.num_sge = 1;
    request.opcode = opcode;
    request.wr.rdma = {other.piece(size).addr, other.region->rkey};
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(id->qp, &request, &refused) == 0);
  }

  void receive(std::uint32_t size = largest) const {
    ibv_sge local = piece(size);
    ibv_recv_wr request{0, nullptr, &local, 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(id->qp, &request, &refused) == 0);
  }

  void fill(char value) { std::memset(bytes.data(), value, largest); }
  bool holds(char value, std::uint32_t size) const {
    return std::count(bytes.data(), bytes.data() + size, value) == size;
  }
};

void complete(ibv_cq* cq) {
  ibv_wc completion{};
  while (ibv_poll_cq(cq, 1, &completion) == 0) sched_yield();
  require(completion.status == IBV_WC_SUCCESS);
}

/// Runs the two on threads of their own.
template <class First, class Second>
void side_by_side(First first, Second second) {
  std::thread one(first);
  std::thread other(second);
  one.join();
  other.join();
}

struct Link {
  End client;
  End server;
  rdma_cm_id* listener = nullptr;
  rdma_conn_param terms{nullptr, 0, 1, 1, 0, 7, 7, 0, 0};

  Link() {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    require(rdma_create_id(server.events, &listener, nullptr, RDMA_PS_TCP) == 0);
    require(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&address)) == 0);
    require(rdma_listen(listener, 1) == 0);
  }

  void resolve(void* context = nullptr) {
    rdma_cm_id* id = nullptr;
    require(rdma_create_id(client.events, &id, context, RDMA_PS_TCP) == 0);
    require(rdma_resolve_addr(id, nullptr, rdma_get_local_addr(listener), 60'000) == 0);
  }

  void call() {
    client.id = expect(client.events, RDMA_CM_EVENT_ADDR_RESOLVED);
    require(rdma_resolve_route(client.id, 60'000) == 0);
    expect(client.events, RDMA_CM_EVENT_ROUTE_RESOLVED);
    client.equip();
    require(rdma_connect(client.id, &terms) == 0);
  }

  void answer() {
    server.id = expect(server.events, RDMA_CM_EVENT_CONNECT_REQUEST);
    server.equip();
    require(rdma_accept(server.id, &terms) == 0);
  }

  void connect() {
    resolve();
    call();
    answer();
    expect(client.events, RDMA_CM_EVENT_ESTABLISHED);
    expect(server.events, RDMA_CM_EVENT_ESTABLISHED);
  }

  void exchange(std::uint32_t size) const {
    server.receive();
    client.post(IBV_WR_SEND, size, server);
    complete(client.id->send_cq);
    complete(server.id->recv_cq);
  }
};

/// The adapter's thread does the work, while the program sleeps.
void sleep_for_events(Link& link) {
  link.connect();
  for (const std::uint32_t size : sizes) {
    link.client.fill(1);
    link.server.fill(0);
    link.server.receive();
    require(ibv_req_notify_cq(link.server.id->recv_cq, 0) == 0);
    side_by_side([&] { link.client.post(IBV_WR_SEND, size, link.server); },
                 [&] {
                   ibv_cq* cq = nullptr;
                   void* context = nullptr;
                   require(ibv_get_cq_event(link.server.id->recv_cq_channel, &cq, &context) == 0);
                   ibv_ack_cq_events(cq, 1);
                   complete(cq);
                   require(link.server.holds(1, size));
                 });
    complete(link.client.id->send_cq);
  }
}

/// One thread fills a buffer and posts it, and another takes the completion and reuses it.
void hand_over_by_completion(Link& link) {
  link.connect();
  for (const std::uint32_t size : sizes) {
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
      side_by_side(
          [&] {
            link.client.fill(1);
            if (opcode == IBV_WR_SEND) link.server.fill(0);
            if (opcode == IBV_WR_SEND) link.server.receive();
            link.client.post(opcode, size, link.server);
          },
          [&] {
            if (opcode == IBV_WR_SEND) complete(link.server.id->recv_cq);
            if (opcode == IBV_WR_SEND) require(link.server.holds(1, size));
            complete(link.client.id->send_cq);
            link.client.fill(2);
          });
    }
  }
}

/// A message tells the receiver that the sender is done with something else.
void hand_over_by_message(Link& link) {
  link.connect();
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    link.server.receive();
    side_by_side(
        [&] {
          ++contested;
          link.client.post(opcode, 8, link.server);
        },
        [&] {
          complete(link.server.id->recv_cq);
          ++contested;
        });
    complete(link.client.id->send_cq);
  }
}

/// An event thread gets the context that another thread has prepared.
void hand_over_by_own_event(Link& link) {
  side_by_side(
      [&] {
        ++contested;
        link.resolve(&contested);
      },
      [&] {
        ++*static_cast<int*>(expect(link.client.events, RDMA_CM_EVENT_ADDR_RESOLVED)->context);
      });
}

/// Each step of a connection's life tells the other side that it is its turn.
void hand_over_by_connection(Link& link) {
  side_by_side(
      [&] {
        link.resolve();
        ++contested;
        link.call();
        expect(link.client.events, RDMA_CM_EVENT_ESTABLISHED);
        ++contested;
        require(rdma_disconnect(link.client.id) == 0);
      },
      [&] {
        link.server.id = expect(link.server.events, RDMA_CM_EVENT_CONNECT_REQUEST);
        link.server.equip();
        ++contested;
        require(rdma_accept(link.server.id, &link.terms) == 0);
        expect(link.server.events, RDMA_CM_EVENT_ESTABLISHED);
        expect(link.server.events, RDMA_CM_EVENT_DISCONNECTED);
        ++contested;
      });
}

/// Each thread uses verbs between the two accesses, on a connection of its own.
template <class Work>
void race(Link& link, Work work) {
  Link second;
  link.connect();
  second.connect();
  Turn turn;
  side_by_side(
      [&] {
        ++contested;
        work(link);
        turn.give();
      },
      [&] {
        turn.await();
        work(second);
        ++contested;
      });
}

void register_once(const Link& link) {
  char byte = 0;
  ibv_mr* const region = ibv_reg_mr(link.client.id->pd, &byte, 1, 0);
  require(region != nullptr && ibv_dereg_mr(region) == 0);
}

}  // namespace

int main(int count, char** words) {
  require(count == 2);
  const std::string_view scenario = words[1];
  Link link;
  if (scenario == "sleeping") {
    sleep_for_events(link);
  } else if (scenario == "completion") {
    hand_over_by_completion(link);
  } else if (scenario == "message") {
    hand_over_by_message(link);
  } else if (scenario == "own-event") {
    hand_over_by_own_event(link);
  } else if (scenario == "connection") {
    hand_over_by_connection(link);
  } else if (scenario == "race-beside-traffic") {
    race(link, [](const Link& own) { own.exchange(8); });
  } else {
    require(scenario == "race-beside-control");
    race(link, register_once);
  }
  std::puts("done");
}
