// Memory regions of every kind.

#include <sys/mman.h>

#include "harness/pair.hpp"

namespace suite {
namespace {

const std::size_t page = sysconf(_SC_PAGESIZE);

using Register = Alone;

SCENARIO(Register, DescribesTheRangeItWasGiven) {
  const Buffer odd = memory.slice(3, 1001);
  // The parentheses reach the function, as old programs do, and not the macro over it.
  const ibv_mr* const mr = own((ibv_reg_mr)(pd, odd.data, odd.size, IBV_ACCESS_LOCAL_WRITE));
  EXPECT_EQ(mr->addr, odd.data);
  EXPECT_EQ(std::tuple(mr->length, mr->pd, mr->context), std::tuple(odd.size, pd, context));
  EXPECT_NE(mr->lkey, memory.lkey);
}

SCENARIO(Register, RemoteWriteOrAtomicNeedsLocalWrite) {
  for (const unsigned right : {IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC}) {
    expect_null(try_register(pd, memory.data, memory.size, right), EINVAL);
  }
  expect_explanation({"IBV_ACCESS_LOCAL_WRITE"});
}

SCENARIO(Register, IgnoresOptionalFlagsAndRefusesUnknownOnes) {
  enroll(memory, full_access | IBV_ACCESS_RELAXED_ORDERING);
  expect_null(try_register(pd, memory.data, memory.size, 1 << 19), EINVAL);
}

SCENARIO(Register, RefusesARangeThatIsNotAllMapped) {
  const Buffer pages = map_fixed_range().first(3 * page);
  expect_null(try_register(pd, nullptr, page, 0), EFAULT);
  ok(mprotect(pages.data + page, page, PROT_NONE));
  expect_null(try_register(pd, pages.data, pages.size, 0), EFAULT);
  ok(munmap(pages.data + page, page));
  expect_null(try_register(pd, pages.data, pages.size, IBV_ACCESS_LOCAL_WRITE), EFAULT);
  expect_refused(try_register(pd, pages.data, ~std::size_t{0}, 0));
  expect_explanation();
}

SCENARIO(Register, TakesReadOnlyMemoryOnlyForReading) {
  const Buffer constant = map(page).fill(1);
  ok(mprotect(constant.data, page, PROT_READ));
  expect_null(try_register(pd, constant.data, page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
  loop_back();
  perform(read_of(memory.first(page), enroll(constant, IBV_ACCESS_REMOTE_READ)));
  EXPECT_TRUE(memory.first(page).holds(1));
}

SCENARIO(Register, TakesAnEmptyRangeOnlyInsideAMappedPage) {
  const Buffer empty = enroll(memory.slice(16, 0));
  EXPECT_EQ(empty.mr->length, 0U);
  expect_null(try_register(pd, memory.data, 0, 0), EINVAL);
  const Buffer closed = map(page);
  ok(mprotect(closed.data, page, PROT_NONE));
  expect_null(try_register(pd, closed.data + 16, 0, 0), EFAULT);
  loop_back();
  perform(write_of(empty, empty));
  perform(write_of(empty.first(1), memory), IBV_WC_LOC_PROT_ERR);
}

SCENARIO(Register, AnIovaKeepsThePageOffset) {
  own(ibv_reg_mr_iova(pd, memory.data + 8, 100, page + 8, 0));
  expect_null(ibv_reg_mr_iova(pd, memory.data + 8, 100, page, 0), EINVAL);
  expect_explanation({"page offsets"});
}

SCENARIO(Register, AgainBlamesTheInputOnlyForWhatLibibverbsChecks) {
  allow_explanations();
  const auto change = [&](ibv_mr* mr, int flags, std::size_t length, int access) {
    errno = 0;
    const int blame = ibv_rereg_mr(mr, flags, nullptr, memory.data, length, access);
    EXPECT_EQ(errno, EINVAL);
    return blame;
  };
  constexpr int rights = IBV_REREG_MR_CHANGE_ACCESS;
  EXPECT_EQ(change(memory.mr, IBV_REREG_MR_CHANGE_TRANSLATION, 0, 0), IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(change(memory.mr, 1 << 9, 0, 0), IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(change(own(ibv_alloc_null_mr(pd)), rights, 0, 0), IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(change(memory.mr, 0, 0, 0), IBV_REREG_MR_ERR_CMD);
  EXPECT_EQ(change(memory.mr, rights, 0, IBV_ACCESS_REMOTE_WRITE), IBV_REREG_MR_ERR_CMD);
}

using Region = RcPair;

SCENARIO(Region, OverlapsAnotherAndOutlivesIt) {
  const Buffer twin = bob([memory = target](Node& self) { return self.enroll(memory); });
  warm_up(target);
  bob.deregister(target);
  alice.perform(write_of(source, twin));
  EXPECT_TRUE(bob.holds(twin, greeting));
}

SCENARIO(Region, WithAnIovaIsAddressedByIt) {
  for (const std::uint64_t iova : {0x0UL, 0x7700'0000'0000UL}) {
    const auto register_at_iova = [=](Node& self) {
      const Buffer memory = self.map(room);
      return self.adopt(memory, ibv_reg_mr_iova(self.pd, memory.data, room, iova, full_access));
    };
    const Buffer local = register_at_iova(alice).fill(2);
    const Buffer remote = bob(register_at_iova);
    connect();
    for (int i = 0; i < 3; ++i) {
      alice.perform(write_of(local.at(iova).first(100), remote.at(iova + 50)));
      EXPECT_TRUE(bob.holds(remote.slice(50, 100), 2));
      bob.fill(remote, 3);
    }
    alice.perform(write_of(source.first(8), remote), IBV_WC_REM_ACCESS_ERR);
  }
}

SCENARIO(Region, ThatIsZeroBasedIsAddressedByOffset) {
  const Buffer remote = bob.buffer(room, full_access | IBV_ACCESS_ZERO_BASED);
  alice.perform(write_of(source.first(100), remote.at(50)));
  EXPECT_TRUE(bob.holds(remote.slice(50, 100), greeting));
}

SCENARIO(Region, CanBeMovedToOtherMemory) {
  warm_up(target);
  const Buffer moved = bob([mr = target.mr](Node& self) {
    const Buffer memory = self.map(room);
    ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, memory.data, room, 0));
    EXPECT_EQ(mr->addr, memory.data);
    return self.adopt(memory, self.disown(mr));
  });
  alice.perform(write_of(source, moved));
  EXPECT_TRUE(bob.holds(moved, greeting));
  alice.perform(write_of(source.first(8), target), IBV_WC_REM_ACCESS_ERR);
}

SCENARIO(Region, CanGainRightsAndChangeItsDomain) {
  const Buffer opened = bob([](Node& self) {
    ibv_pd* const first = self.own(ibv_alloc_pd(self.context));
    const Buffer memory = self.map(room);
    ibv_mr* const mr = self.own(try_register(first, memory.data, room, 0));
    ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS, self.pd, nullptr, 0,
                    full_access));
    EXPECT_EQ(mr->pd, self.pd);
    self.destroy(first);
    return memory.with_key(mr->rkey);
  });
  alice.perform(write_of(source, opened));
  EXPECT_TRUE(bob.holds(opened, greeting));
}

SCENARIO(Region, TheNullOneDiscardsWritesAndReadsAsZeros) {
  const Buffer nowhere = sink.with_key(alice.own(ibv_alloc_null_mr(alice.pd))->lkey);
  alice.perform(read_of(nowhere, bob.fill(target, 2)));
  EXPECT_TRUE(sink.is_blank());
  sink.fill(3);
  alice.perform(write_of(nowhere, target));
  EXPECT_TRUE(bob.is_blank(target));
}

SCENARIO(Region, InDeviceMemoryIsCopiedInAndOutAndUsedByOffset) {
  ibv_alloc_dm_attr request{.length = 4 * kib};
  ibv_dm* const dm = alice.own(ibv_alloc_dm(alice.context, &request));
  const Buffer on_device =
      alice.adopt({.size = 1 * kib},
                  ibv_reg_dm_mr(alice.pd, dm, kib, kib, full_access | IBV_ACCESS_ZERO_BASED));
  ok(ibv_memcpy_to_dm(dm, kib, source.data, kib));
  alice.perform(write_of(on_device, target));
  EXPECT_TRUE(bob.holds(target.first(kib), greeting));
  bob([=, out = target.first(100)](Node& self) {
    self.perform(write_of(out.fill(2), on_device.after(8)));
  });
  EXPECT_TRUE(is_empty(alice.recv_cq));
  ok(ibv_memcpy_from_dm(sink.data, dm, kib + 8, 100));
  EXPECT_TRUE(sink.first(100).holds(2));

  expect_refused(ibv_memcpy_to_dm(dm, 4 * kib - 4, source.data, 8));
  expect_null(ibv_reg_dm_mr(alice.pd, dm, 0, kib, IBV_ACCESS_LOCAL_WRITE), EINVAL);
  expect_error(ibv_free_dm(dm), EBUSY);
}

struct OnDemand : RcPair {
  static constexpr unsigned access = full_access | IBV_ACCESS_ON_DEMAND;

  /// An on-demand region whose last page has since been made inaccessible.
  static Buffer with_a_dead_page(Node& node) {
    const Buffer region = node.buffer(room, access);
    ok(mprotect(region.data + room - page, page, PROT_NONE));
    return region;
  }

  int prefetch(const Buffer& range) const {
    ibv_sge piece = range.sge();
    return ibv_advise_mr(alice.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
                         &piece, 1);
  }
};

SCENARIO(OnDemand, IsAdvertisedAndFollowsTheMapping) {
  ibv_device_attr_ex extended{};
  ok(ibv_query_device_ex(alice.context, nullptr, &extended));
  EXPECT_NE(extended.odp_caps.general_caps & IBV_ODP_SUPPORT, 0U);
  EXPECT_NE(extended.odp_caps.per_transport_caps.rc_odp_caps & IBV_ODP_SUPPORT_WRITE, 0U);
  const Buffer remote = bob([](Node& self) {
    const Buffer memory = self.map(room);
    ok(mprotect(memory.data, room, PROT_NONE));
    const Buffer region = self.enroll(memory, access);
    ok(mprotect(memory.data, room, PROT_READ | PROT_WRITE));
    return region;
  });
  alice.perform(write_of(alice.enroll(source, access), remote));
  EXPECT_TRUE(bob.holds(remote, greeting));
}

SCENARIO(OnDemand, PrefetchSucceedsOnlyWhereThereAreOnDemandPages) {
  const Buffer region = with_a_dead_page(alice);
  ok(prefetch(region.first(page)));
  expect_error(prefetch(region), EFAULT);
  expect_refused(prefetch(source));
}

SCENARIO(OnDemand, AMissingLocalPageIsACompletionError) {
  const Buffer region = with_a_dead_page(alice);
  for (const Buffer& local : {region.after(room - 8), region}) {
    for (const Work& work : {write_of(local, target), read_of(local, target)}) {
      connect();
      alice.perform(work, IBV_WC_LOC_PROT_ERR);
    }
  }
  expect_explanation();
}

SCENARIO(OnDemand, AMissingRemotePageIsACompletionError) {
  const Buffer region = bob([](Node& self) { return with_a_dead_page(self); });
  const Buffer dead = region.after(room - 8);
  for (const Work& work :
       {write_of(source.first(8), dead), write_of(source, region), read_of(sink.first(8), dead),
        read_of(sink, region), fetch_add(sink, dead, 1)}) {
    connect();
    warm_up(region);
    alice.perform(work, IBV_WC_REM_ACCESS_ERR);
  }
  expect_explanation();
}

SCENARIO(OnDemand, AnUnmappedReceiveBufferIsACompletionError) {
  bob([](Node& self) {
    const Buffer hole = self.enroll(map_fixed_range(), access).slice(page, page);
    self.receive(hole);
    ok(munmap(hole.data, hole.size));
  });
  alice.perform(send_of(source.first(8)), IBV_WC_REM_OP_ERR);
  bob.received(IBV_WC_LOC_PROT_ERR);
}

}  // namespace
}  // namespace suite
