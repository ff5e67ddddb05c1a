// --share-pages. The rest of the suite runs under it too.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "harness/pair.hpp"

namespace suite {
namespace {

/// The mappings of shared pages in this process, or only the one that holds `address`.
int shared_mappings(const void* address = nullptr) {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    const auto at = reinterpret_cast<std::uintptr_t>(address);
    const bool holds = std::stoul(line, nullptr, 16) <= at &&
                       at < std::stoul(line.substr(line.find('-') + 1), nullptr, 16);
    if (line.find("weft-shared-pages") != line.npos && (address == nullptr || holds)) ++count;
  }
  return count;
}

bool is_shared(const Buffer& buffer) { return shared_mappings(buffer.data) == 1; }

struct SharedPages : RcPair {
  const std::size_t page = sysconf(_SC_PAGESIZE);

  /// Bob writes to Alice's `landing` until he has mapped it.
  void let_bob_map(const Buffer& landing) {
    bob([landing, out = target.first(8)](Node& self) {
      const int before = shared_mappings();
      wait_until(
          [&] {
            self.perform(write_of(out.fill(1), landing));
            return shared_mappings() > before;
          },
          "the pages to be mapped");
    });
  }
};

SCENARIO(SharedPages, KeepTheirBytesOnTheWayOutAndBack) {
  const Buffer memory = alice.map(5 * page).fill(7);
  const Buffer region = alice.enroll(memory.slice(100, 4 * page));
  EXPECT_EQ(std::tuple(is_shared(region), is_shared(memory.after(page)),
                       is_shared(memory.after(4 * page))),
            std::tuple(false, true, false));
  EXPECT_TRUE(memory.holds(7));
  let_bob_map(region.after(page));
  bob([region, out = target.first(region.size)](Node& self) {
    self.perform(write_of(out.fill(2), region));
  });
  alice.destroy(region.mr);
  EXPECT_FALSE(is_shared(memory.after(page)));
  EXPECT_TRUE(region.holds(2) && memory.first(100).holds(7));
}

SCENARIO(SharedPages, AreWrittenAndReadWhileTheirOwnerIsStopped) {
  const int before = shared_mappings();
  wait_until(
      [&] {
        alice.perform(write_of(source.first(8), target));
        return shared_mappings() > before;
      },
      "the pages to be mapped");
  bob.stop();
  alice.perform(write_of(source, target));
  alice.perform(read_of(sink, target));
  EXPECT_TRUE(sink.holds(greeting));
  bob.resume();
}

SCENARIO(SharedPages, AreNoStackNoFileAndNothingThatIsRegisteredAlready) {
  std::array<std::uint8_t, 256 * kib> stack{};
  EXPECT_FALSE(is_shared(alice.enroll({stack.data(), stack.size()}).after(128 * kib)));

  const int file = memfd_create("file", 0);
  ok(ftruncate(file, page));
  void* const mapped = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  EXPECT_FALSE(is_shared(alice.enroll({static_cast<std::uint8_t*>(mapped), page})));

  const Buffer local = alice.buffer(2 * page, IBV_ACCESS_LOCAL_WRITE);
  EXPECT_FALSE(is_shared(local));
  EXPECT_FALSE(is_shared(alice.enroll(local)));
}

SCENARIO(SharedPages, ServeALaterRegionOverThemAlsoAfterTheyHaveMovedBack) {
  const Buffer first = alice.buffer(room);
  const Buffer second = alice.enroll(first);
  let_bob_map(second);
  alice.destroy(first.mr);
  bob([second, out = target](Node& self) {
    for (unsigned seed = 2; seed <= 5; ++seed) self.perform(write_of(out.fill(seed), second));
  });
  EXPECT_TRUE(!is_shared(second) && second.holds(5));
}

SCENARIO(SharedPages, AreCopiedForAChild) {
  const Buffer memory = alice.buffer(room).fill(1);
  std::array<int, 2> ends{};
  ok(pipe(ends.data()));
  const pid_t child = fork();
  if (child == 0) {
    char go = 0;
    const bool intact = read(ends[0], &go, 1) == 1 && memory.holds(1);
    memory.fill(3);
    _exit(intact ? 0 : 1);
  }
  memory.fill(2);
  EXPECT_EQ(write(ends[1], "!", 1), 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_TRUE(status == 0 && memory.holds(2) && is_shared(memory));
}

SCENARIO(SharedPages, ThatWereUnmappedDoNotComeBackOverTheirSuccessor) {
  const Buffer region = alice.buffer(2 * page).fill(1);
  constexpr int fresh = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  EXPECT_EQ(mmap(region.data, page, PROT_READ | PROT_WRITE, fresh, -1, 0), region.data);
  region.first(page).fill(2);
  alice.destroy(region.mr);
  EXPECT_TRUE(region.first(page).holds(2) && region.after(page).holds(1, page));
}

SCENARIO(SharedPages, CanGrowByMremap) {
  void* const start =
      mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Buffer region = alice.enroll({static_cast<std::uint8_t*>(start), 2 * page}).fill(1);
  let_bob_map(region);
  void* const moved = mremap(start, region.size, room, MREMAP_MAYMOVE);
  ASSERT_NE(moved, MAP_FAILED);
  const Buffer grown{static_cast<std::uint8_t*>(moved), room};
  EXPECT_TRUE(grown.first(region.size).holds(1) && grown.after(region.size).is_blank());
  grown.fill(2);
  bob([region, out = target.first(region.size)](Node& self) {
    self.perform(write_of(out.fill(3), region));
  });
  EXPECT_TRUE(grown.first(region.size).holds(3) && grown.after(region.size).holds(2, region.size));
}

SCENARIO(SharedPages, ReadAsZerosAfterDontneedWhileTheKeyKeepsTheirBytes) {
  const Buffer region = alice.buffer(2 * page).fill(1);
  let_bob_map(region);
  ok(madvise(region.data, region.size, MADV_DONTNEED));
  EXPECT_TRUE(region.is_blank());
  bob([region, own = target.first(region.size)](Node& self) {
    self.perform(read_of(own, region));
    EXPECT_TRUE(own.holds(1));
    self.perform(write_of(own.fill(2), region));
  });
  EXPECT_TRUE(region.is_blank());
}

SCENARIO(SharedPages, OutliveAPeerThatDiesInMidCopy) {
  allow_explanations();
  const Buffer landing = alice.buffer(8 * mib);
  let_bob_map(landing);
  std::ignore = bob.start([landing](Node& self) {
    for (const Buffer out = self.buffer(landing.size).fill(2);;)
      self.perform(write_of(out, landing));
  });
  wait_until([&] { return landing.after(landing.size - 8).holds(2, landing.size - 8); }, "a WRITE");
  bob.kill();
  alice.destroy(landing.mr);
  EXPECT_TRUE(landing.holds(2));
}

SCENARIO(SharedPages, OfADeadOwnerTakeNoMoreWrites) {
  warm_up(target);
  bob.kill();
  allow_explanations();
  wait_until(
      [&] {
        alice.post(write_of(source, target));
        return next_completion(alice.send_cq).status == IBV_WC_RETRY_EXC_ERR;
      },
      "a WRITE to fail");
}

}  // namespace
}  // namespace suite
