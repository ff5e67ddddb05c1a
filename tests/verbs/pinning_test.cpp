// A region keeps its pages when the program unmaps, replaces, moves or discards them.

#include "pinning.hpp"

#include <fcntl.h>
#include <sys/shm.h>

#include <atomic>
#include <fstream>
#include <thread>

namespace suite::pinning {
namespace {

Buffer remap(const Buffer& pages, std::size_t size, int flags = 0, void* to = nullptr) {
  return view_of(mremap(pages.data, pages.size, size, flags, to), size);
}
Buffer move_onto(const Buffer& pages, const Buffer& place) {
  return remap(pages, place.size, MREMAP_MAYMOVE | MREMAP_FIXED, place.data);
}
int advise(const Buffer& pages, int advice) { return madvise(pages.data, pages.size, advice); }

/// A System V segment at `place`, which goes when it is detached.
Buffer attach(const Buffer& place) {
  const int segment = shmget(IPC_PRIVATE, place.size, 0600);
  const Buffer attached = view_of(shmat(segment, place.data, SHM_REMAP), place.size);
  ok(shmctl(segment, IPC_RMID, nullptr));
  return attached;
}

Buffer map_file(const Buffer& place, int file, int sharing = MAP_SHARED) {
  ok(ftruncate(file, static_cast<off_t>(place.size)));
  return map_at(place, sharing | MAP_FIXED, file);
}

/// How much of the file with this name is mapped.
std::size_t bytes_mapped_of(const std::string& name) {
  std::ifstream maps("/proc/self/maps");
  std::size_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(name) == line.npos) continue;
    bytes +=
        std::stoul(line.substr(line.find('-') + 1), nullptr, 16) - std::stoul(line, nullptr, 16);
  }
  return bytes;
}

SCENARIO(Pinned, AfterMunmap) {
  const Buffer region = pin(memory);
  unmap(memory);
  expect_kept(region);
  refill(memory);
  expect_kept(region);
  EXPECT_TRUE(memory.holds(successor));
  alice.destroy(region.mr);
  EXPECT_TRUE(memory.holds(successor));
}

SCENARIO(Pinned, AfterAPartialMunmapTheRestIsStillTheProgramsOwn) {
  const Buffer region = pin(memory);
  const Buffer middle = memory.slice(page, 2 * page);
  unmap(middle);
  refill(middle);
  expect_kept(region);
  bob_writes(region, 2);
  EXPECT_TRUE(memory.first(page).holds(2) && memory.after(3 * page).holds(2, 3 * page));
  EXPECT_TRUE(middle.holds(successor));
}

SCENARIO(Pinned, OverlappingRegionsStillShareTheirPages) {
  const Buffer low = pin(range.slice(104, 2 * page));
  const Buffer high = pin(range.slice(page + 104, 2 * page));
  unmap(memory);
  refill(memory);
  bob_writes(low, 2);
  EXPECT_TRUE(bob_reads(high.first(page), 2, page));
  bob_writes(high, original);
  alice.destroy(low.mr);
  expect_kept(high);
  EXPECT_TRUE(memory.holds(successor));
}

SCENARIO(Pinned, OverSeveralMappings) {
  make_shared(memory.slice(page, 2 * page));
  map_file(memory.slice(5 * page, 3 * page), memfd_create("shared", 0));
  map_file(memory.slice(9 * page, page), memfd_create("private", 0), MAP_PRIVATE);
  const Buffer region = pin(memory);
  unmap(range.slice(room + page, page));
  unmap(range);
  refill(range);
  expect_kept(region);
  EXPECT_TRUE(range.holds(successor));
}

SCENARIO(Pinned, AfterMmapOverItAgainAndAgain) {
  const Buffer first = pin(memory);
  map_over(memory);
  const Buffer second = pin(memory);
  bob_writes(second, 2);
  map_over(memory);
  expect_kept(first);
  EXPECT_TRUE(bob_reads(second, 2) && memory.holds(successor));
}

SCENARIO(Pinned, AReceiveThatWasPostedBeforeGetsTheOldPages) {
  const Buffer region = pin(memory);
  alice.receive(region.first(8));
  alice.receive(region);
  map_over(memory);
  for (const unsigned size : {8UL, room}) {
    bob_sends(size, size);
    EXPECT_TRUE(bob_reads(region.first(size), size));
  }
  EXPECT_TRUE(memory.holds(successor));
}

SCENARIO(Pinned, ASendThatWasPostedBeforeCarriesTheOldBytes) {
  const Buffer region = pin(memory);
  bob.receive(target);
  bob.stop();
  alice.post(send_of(region));
  map_over(memory);
  bob.resume();
  alice.sent();
  bob.received();
  EXPECT_TRUE(bob.holds(target, original));
}

SCENARIO(Pinned, ThroughWindowsBoundBeforeAndAfter) {
  const Buffer region = pin(memory, full_access | IBV_ACCESS_MW_BIND);
  const auto open_window = [&] {
    ibv_mw* const mw = alice.own(ibv_alloc_mw(alice.pd, IBV_MW_TYPE_1));
    ibv_mw_bind request{.send_flags = IBV_SEND_SIGNALED,
                        .bind_info = {region.mr, region.address(), region.size, remote_access}};
    ok(ibv_bind_mw(alice.qp, mw, &request));
    alice.sent();
    Buffer view = region;
    view.rkey = mw->rkey;
    warm(view);
    return view;
  };
  const Buffer before = open_window();
  map_over(memory);
  expect_kept(before);
  expect_kept(open_window());
  EXPECT_TRUE(memory.holds(successor));
}

SCENARIO(Pinned, PagesThatMremapMovesAreFollowed) {
  const Buffer region = pin(memory);
  const Buffer moved = move_onto(memory, range.slice(2 * room, room));
  refill(memory);
  expect_kept(region);
  bob_writes(region, 2);
  EXPECT_TRUE(moved.holds(2));
  map_over(moved);
  bob_writes(region, original);
  expect_kept(region);
  EXPECT_TRUE(memory.holds(successor) && moved.holds(successor));
}

SCENARIO(Pinned, AMappingCanGrowInPlaceAndByMoving) {
  const Buffer mapping = range.first(2 * room).fill(original);
  const Buffer region = pin(mapping.slice(page, room));
  unmap(range.slice(2 * room, room));
  const Buffer longer = remap(mapping, 3 * room);
  expect_kept(region);
  const Buffer moved = remap(longer, 4 * room, MREMAP_MAYMOVE);
  refill(longer);
  bob_writes(region, 2);
  EXPECT_TRUE(moved.first(page).holds(original) && moved.slice(page, room).holds(2));
  EXPECT_TRUE(moved.after(2 * room).is_blank() && longer.holds(successor));
}

SCENARIO(Pinned, AMappingCanGrowAfterItsRegionHasGone) {
  const Buffer mapping = range.first(2 * room).fill(successor);
  alice.destroy(pin(mapping.slice(page, room)).mr);
  const Buffer moved = remap(mapping, 4 * room, MREMAP_MAYMOVE);
  EXPECT_TRUE(moved.first(page).holds(successor) && moved.slice(page, room).holds(original));
}

SCENARIO(Pinned, WhatMremapCutsOffOrLandsOnIsKept) {
  const Buffer region = pin(memory);
  const Buffer other = pin(range.slice(2 * room, room / 4));
  const Buffer half = remap(memory, room / 2);
  move_onto(half, other);
  refill(memory);
  expect_kept(region);
  bob_writes(region, 2);
  expect_kept(other);
  EXPECT_TRUE(other.holds(2) && memory.holds(successor));
}

SCENARIO(Pinned, PagesThatAreKeptTakeNoHoleThatTheProgramHasMade) {
  // So large that nothing else maps as much, and so that the kernel would choose the hole.
  constexpr std::size_t size = 8 * mib;
  const Buffer hole = map_at({nullptr, size}, anonymous);
  const Buffer region = alice.enroll(map_at({nullptr, size}, anonymous), IBV_ACCESS_LOCAL_WRITE);
  unmap(hole);
  unmap(region);
  EXPECT_FALSE(is_mapped(hole));
}

SCENARIO(Pinned, DontneedPartsPrivatePagesFromTheirRegionButNotSharedOnes) {
  const Buffer shared = make_shared(memory.after(room / 2));
  const Buffer region = pin(memory);
  ok(advise(memory, MADV_DONTNEED));
  expect_kept(region);
  bob_writes(region, 2);
  EXPECT_TRUE(memory.first(room / 2).is_blank() && shared.holds(2, room / 2));
}

SCENARIO(Pinned, PagesThatAreFreedLazilyAreNeverReclaimed) {
  const Buffer region = pin(memory);
  ok(advise(memory, MADV_FREE));
  ok(advise(memory, MADV_PAGEOUT));
  expect_kept(region);
  bob_writes(region, 2);
  EXPECT_TRUE(memory.holds(2));
}

SCENARIO(Pinned, AfterAHoleIsPunched) {
  const Buffer region = pin(make_shared(memory));
  ok(advise(memory, MADV_REMOVE));
  expect_kept(region);
  EXPECT_TRUE(memory.is_blank());
}

SCENARIO(Pinned, AfterAHoleIsPunchedByACallThatFailsFurtherOn) {
  const Buffer region = pin(make_shared(memory));
  expect_errno(advise(range.first(2 * room), MADV_REMOVE), EINVAL);
  expect_kept(region);
  EXPECT_TRUE(memory.is_blank());
}

SCENARIO(Pinned, AfterShmdtWhereverTheSegmentIsByThen) {
  for (const bool moves : {false, true}) {
    const Buffer region = pin(attach(memory));
    const Buffer last = moves ? move_onto(memory, range.slice(room, room)) : memory;
    ok(shmdt(last.data));
    refill(last);
    expect_kept(region);
    EXPECT_TRUE(last.holds(successor));
  }
}

SCENARIO(Pinned, ShmdtSparesWhatWasMappedOverAPartOfTheSegment) {
  const Buffer tail = map_over(attach(memory).after(room / 2));
  const Buffer region = pin(memory);
  ok(shmdt(memory.data));
  EXPECT_TRUE(tail.holds(original, room / 2));
  expect_kept(region);
  bob_writes(region, 2);
  EXPECT_TRUE(tail.holds(2, room / 2));
}

SCENARIO(Pinned, ACallThatFailsChangesNothing) {
  const Buffer region = pin(memory);
  const auto expect_failure = [&](bool failed, int error, Where where = {}) {
    expect_errno(failed ? -1 : 0, error, where);
    if (!memory.holds(original)) fail("The program has lost its bytes", where);
    bob_writes(region, 2);
    if (!memory.holds(2)) fail("The region has lost the program's pages", where);
    memory.fill(original);
  };
  expect_failure(mmap(memory.data, room, read_write, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED,
                 EBADF);
  expect_failure(munmap(memory.data + 1, page) != 0, EINVAL);
  expect_failure(mremap(memory.data, room, page, MREMAP_FIXED, range.data + room) == MAP_FAILED,
                 EINVAL);
  expect_failure(mremap(memory.data, room, 2 * room, 0) == MAP_FAILED, ENOMEM);
  expect_failure(advise(memory, MADV_REMOVE) != 0, EINVAL);
  expect_failure(shmdt(memory.data) != 0, EINVAL);
#ifndef __SANITIZE_THREAD__  // which would first clear its shadow of the range
  expect_failure(munmap(memory.data, SIZE_MAX / 4) != 0, EINVAL);
#endif
  expect_kept(region);
}

SCENARIO(Pinned, ReregistrationTakesNewPagesOnlyIfTheAddressIsGiven) {
  const Buffer region = pin(memory);
  unmap(memory);
  ok(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                  full_access | IBV_ACCESS_MW_BIND));
  refill(memory);
  expect_kept(region);
  EXPECT_TRUE(memory.holds(successor));
  ok(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, memory.data, room, 0));
  EXPECT_TRUE(bob_reads(region, successor));
  bob_writes(region, 2);
  EXPECT_TRUE(memory.holds(2));
}

SCENARIO(Pinned, PagesGoWithTheLastRegionThatHoldsThem) {
  const Buffer whole = pin(map_file(range.first(2 * room), memfd_create("kept", 0)).first(room));
  const Buffer part = pin(memory.slice(page, 2 * page));
  unmap(range);
  EXPECT_EQ(bytes_mapped_of("memfd:kept"), room);
  alice.destroy(whole.mr);
  EXPECT_EQ(bytes_mapped_of("memfd:kept"), part.size);
  alice.destroy(part.mr);
  EXPECT_EQ(bytes_mapped_of("memfd:kept"), 0U);
}

SCENARIO(Pinned, PastTheEndOfAFileThatWasCutShortAnAccessFails) {
  allow_explanations();
  const int file = memfd_create("cut", 0);
  for (const std::size_t size : {8UL, room / 2}) {
    for (int way = 0; way < 4; ++way) {
      SCOPED_TRACE(testing::Message() << size << " bytes, way " << way);
      connect();
      const Buffer region = pin(map_file(memory, file));
      ok(ftruncate(file, room / 2));
      EXPECT_TRUE(bob_reads(region.first(room / 2), original));
      const Buffer gone = region.slice(room / 2, size);
      if (way == 3) {
        alice.perform(write_of(gone, target), IBV_WC_LOC_PROT_ERR);
        continue;
      }
      bob([=, own = target.first(size)](Node& self) {
        self.post(way == 0   ? write_of(own, gone)
                  : way == 1 ? read_of(own, gone)
                             : fetch_add(own.first(8), gone, 1));
        // On iWARP only a later READ shows what became of a WRITE.
        self.post(read_of(own.first(8), region));
        const ibv_wc_status status = next_completion(self.send_cq).status;
        EXPECT_TRUE(status != IBV_WC_SUCCESS || (is_iwarp() && way == 0));
        EXPECT_NE(next_completion(self.send_cq).status, IBV_WC_SUCCESS);
      });
    }
  }
}

SCENARIO(Pinned, AHoleThatCannotBePunchedLosesNoWriteOfAPeerOrAThread) {
  constexpr std::size_t words = 500;
  for (const bool sealed : {false, true}) {
    SCOPED_TRACE(sealed ? "a sealed file" : "private pages");
    if (sealed) {
      const int file = memfd_create("sealed", MFD_ALLOW_SEALING);
      map_file(memory, file);
      ok(fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
    }
    const Buffer region = pin(memory);
    memory.clear();
    // Bob has the first half of each word, and a thread of Alice's the second.
    const auto traffic = bob.start([=, own = target.first(4)](Node& self) {
      for (std::size_t index = 0; index < words; ++index)
        self.perform(write_of(own.fill(1), region.slice(8 * index, 4)));
      self.perform(read_of({}, {}));
    });
    const auto counter = [&](std::size_t index) {
      return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(memory.data + 8 * index + 4));
    };
    std::uint32_t turns = 0;
    {
      const std::jthread counting([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++turns) {
          for (std::size_t index = 0; index < words; ++index) ++counter(index);
          std::this_thread::yield();
        }
      });
      const std::jthread punching([&](const std::stop_token& stop) {
        for (int attempt = 0; attempt < 2000 && !stop.stop_requested(); ++attempt)
          expect_errno(advise(memory, MADV_REMOVE), sealed ? EPERM : EINVAL);
      });
      traffic.get();
    }
    for (std::size_t index = 0; index < words; ++index) {
      ASSERT_TRUE(memory.slice(8 * index, 4).holds(1)) << index;
      ASSERT_EQ(counter(index).load(), turns) << index;
    }
    alice.destroy(region.mr);
  }
}

SCENARIO(Pinned, UnderTrafficNoByteIsLostOrGoesAstray) {
  const Buffer stop = alice.buffer(page);
  for (const std::size_t size : {64UL, room}) {
    stop.clear();
    const Buffer region = pin(memory).first(size);
    const auto traffic = bob.start([=, own = target.first(size)](Node& self) {
      unsigned seed = 100;
      do {
        self.perform(write_of(own.fill(++seed), region));
        own.clear();
        self.perform(read_of(own, region));
        EXPECT_TRUE(own.holds(seed));
        self.perform(read_of(own.first(8), stop));
      } while (own.word() == 0);
    });
    Buffer place = memory;
    for (std::size_t hop = 1; hop <= 8; ++hop) {
      const std::uint64_t seen = place.word();
      wait_until([&] { return place.word() != seen; }, "Bob's writes");
      const Buffer left = std::exchange(place, move_onto(place, range.slice(hop * room, room)));
      refill(left);
    }
    unmap(place);
    refill(place);
    stop.set_word(1);
    traffic.get();
    for (std::size_t hop = 0; hop <= 8; ++hop)
      EXPECT_TRUE(range.slice(hop * room, room).holds(successor)) << hop;
  }
}

}  // namespace
}  // namespace suite::pinning
