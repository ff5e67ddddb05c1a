// The adapter's descriptors and files never get in the way of the program's.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <filesystem>

#include "harness/cm.hpp"
#include "harness/pair.hpp"

namespace suite {
namespace {

constexpr int descriptor_bound = 128;  // above all that these cases open

bool is_open(int number) { return fcntl(number, F_GETFD) >= 0; }

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void expect_descriptors_to_fall_to(std::ptrdiff_t count) {
  wait_until([&] { return open_descriptors() <= count; }, "descriptors to be closed");
}

/// Any number of them, which all live on, cost no more than the first did while it was connected.
struct FormerClients {
  std::optional<std::ptrdiff_t> with_one;
};

SCENARIO(FormerClients, OfRdmaCmCostNoDescriptor) {
  std::array<Peer<CmNode>, 6> clients;
  CmNode server;
  const Endpoint address = server.listen();
  for (Peer<CmNode>& client : clients) {
    client([=](CmNode& self) { self.call(address); });
    server.take_request();
    server.accept();
    client([](CmNode& self) { self.expect(RDMA_CM_EVENT_ESTABLISHED); });
    server.expect(RDMA_CM_EVENT_ESTABLISHED);
    if (!with_one) with_one = open_descriptors();
    client([](CmNode& self) { self.ids.destroy(self.id); });
    server.expect(RDMA_CM_EVENT_DISCONNECTED);
    server.ids.destroy(server.id);
  }
  expect_descriptors_to_fall_to(*with_one);
}

SCENARIO(FormerClients, OfPlainVerbsCostNoDescriptor) {
  std::array<RemoteNode, 6> clients;
  Alone server;
  for (RemoteNode& client : clients) {
    connect_nodes(server, client, {}, {});
    server.perform(read_of(server.memory, client.buffer(server.memory.size)));
    if (!with_one) with_one = open_descriptors();
    client([](Node& self) { self.destroy(self.qp); });
    server.destroy(server.qp);
  }
  expect_descriptors_to_fall_to(*with_one);
}

/// The program closes descriptors that it does not know, and opens files under their numbers.
struct Sweeping {
  RemoteNode bob;
  int first = lowest_free();  ///< the harness's own lie below
  std::optional<Alone> alice{std::in_place};
  Buffer target = bob.buffer(alice->memory.size);
  std::vector<int> files;

  /// Alice does not poll yet, so that her adapter is at rest and opens nothing during the sweep.
  Sweeping() {
    connect_nodes(*alice, bob, {}, {});
    bob([target = target, counter = alice->memory](Node& self) {
      for (int round = 0; round < 20; ++round) self.perform(fetch_add(target, counter, 1));
    });
  }

  static int lowest_free() {
    int number = STDERR_FILENO + 1;
    while (is_open(number)) ++number;
    return number;
  }

  static int make_file() {
    const int file = memfd_create("the program's", MFD_CLOEXEC);
    EXPECT_EQ(pwrite(file, "data", 4, 0), 4);
    return file;
  }

  void expect_traffic(unsigned seed) {
    alice->perform(write_of(alice->memory.fill(seed), target));
    EXPECT_TRUE(bob.holds(target, seed));
  }

  void expect_files_untouched() const {
    for (const int file : files) {
      std::array<char, 16> bytes{};
      EXPECT_EQ(pread(file, bytes.data(), bytes.size(), 0), 4) << "descriptor " << file;
      EXPECT_STREQ(bytes.data(), "data");
      EXPECT_EQ(lseek(file, 0, SEEK_CUR), 0);
    }
  }

  void expect_files_to_outlast_the_adapter() {
    expect_success_of(fork_child([&] { expect_files_untouched(); }));
    alice.reset();
    expect_files_untouched();
  }

  void expect_no_harm_from(const std::function<void()>& sweep) {
    const int own = make_file();
    const int high = fcntl(own, F_DUPFD, descriptor_bound - 1);
    sweep();
    EXPECT_FALSE(is_open(own) || is_open(high));
    for (int count = 0; count < 32; ++count) files.push_back(make_file());
    expect_traffic(2);
    allow_explanations();
    ok(move_to(alice->qp, IBV_QPS_ERR));
    expect_files_to_outlast_the_adapter();
  }
};

SCENARIO(Sweeping, ByClosefromDoesNoHarm) {
  expect_no_harm_from([&] { closefrom(first); });
}

SCENARIO(Sweeping, ByCloseRangeDoesNoHarm) {
  expect_no_harm_from([&] { ok(close_range(first, ~0U, 0)); });
}

SCENARIO(Sweeping, ByALoopOfCloseDoesNoHarm) {
  expect_no_harm_from([&] {
    for (int number = first; number < descriptor_bound; ++number) close(number);
  });
}

SCENARIO(Sweeping, ByDup2BreaksTheAdapterButNoFile) {
  allow_explanations();
  open_device();  // and never close it, since the adapter's thread may not wake again
  ibv_cq* const cq = alice->make_cq(1, alice->own(ibv_create_comp_channel(alice->context)));
  alice->make_qp({.recv_cq = cq});
  alice->bring_up({}, {}, IBV_QPS_INIT);
  alice->receive(alice->memory);
  ok(ibv_req_notify_cq(cq, 0));

  // Nothing may make the adapter open or close one of these numbers meanwhile.
  bob.stop();
  int file = make_file();
  while (file < descriptor_bound) file = dup(file);
  for (int number = first; number < descriptor_bound; ++number) {
    EXPECT_EQ(number % 2 == 0 ? dup2(file, number) : dup3(file, number, O_CLOEXEC), number);
    files.push_back(number);
  }
  bob.resume();
  ok(move_to(alice->qp, IBV_QPS_ERR));
  alice->received(IBV_WC_WR_FLUSH_ERR);
  expect_files_to_outlast_the_adapter();
}

SCENARIO(Sweeping, ByADup2ThatFailsDoesNoHarm) {
  for (int number = first; number < descriptor_bound; ++number) {
    EXPECT_EQ(dup2(-1, number), -1);
    EXPECT_EQ(dup3(STDERR_FILENO, number, ~O_CLOEXEC), -1);
  }
  connect_nodes(*alice, bob, {}, {});
  expect_traffic(2);
}

struct Daemon {};

SCENARIO(Daemon, FindsItsStandardDescriptorsStillClosed) {
  constexpr std::array standard{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  RemoteNode bob;
  for (const int number : standard) close(number);
  Alone alice;
  alice.own(ibv_create_comp_channel(alice.context));
  CmNode server;
  server.listen();
  connect_nodes(alice, bob, {}, {});
  alice.perform(read_of(alice.memory, bob.buffer(alice.memory.size)));
  // A thread of the adapter may hold a new descriptor for a moment before it moves it.
  wait_until([&] { return std::ranges::none_of(standard, is_open); }, "three free numbers");
}

struct FileSizeLimit {
  static void lower_to(rlim_t size) {
    const rlimit limit{size, size};
    ok(setrlimit(RLIMIT_FSIZE, &limit));
  }
};

SCENARIO(FileSizeLimit, Of100KiBChangesNothing) {
  lower_to(100 * kib);
  RcPair pair;
  pair.warm_up(pair.target);
  pair.expect_every_transfer();
  const Buffer own = pair.alice.buffer(2 * mib);
  const Buffer bobs = pair.bob.buffer(own.size);
  for (const ibv_wr_opcode opcode : transfers) pair.expect_transfer(opcode, own, bobs);
}

SCENARIO(FileSizeLimit, OfZeroRefusesSharedMemoryAndRaisesNoSignal) {
  lower_to(0);
  Pair pair;
  if (!is_iwarp()) {
    const Address bobs = pair.bob.make_qp();
    pair.alice.make_qp();
    pair.alice.bring_up(bobs, {}, IBV_QPS_INIT);
    if (const int error = pair.alice.transition(IBV_QPS_RTR, bobs).apply(pair.alice.qp))
      return expect_error(error, EFBIG);
  }
  pair.connect();
  pair.expect_every_transfer();
}

}  // namespace
}  // namespace suite
