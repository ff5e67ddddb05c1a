// What must work where a filter makes the kernel look older than it is.

#include <sys/mman.h>

#include "harness/cm.hpp"
#include "harness/pair.hpp"
#include "harness/seccomp.hpp"

namespace suite {
namespace {

using OldKernel = Alone;

// Linux has MADV_POPULATE_WRITE since 5.14.
SCENARIO(OldKernel, RegistrationChecksEachPageAndChangesNone) {
  const std::size_t page = getpagesize();
  const Buffer pages = map(4 * page).fill(1);
  const Buffer fresh = map(page);
  ok(mprotect(pages.data + 2 * page, page, PROT_READ));
  ok(mprotect(pages.data + 3 * page, page, PROT_NONE));
  ASSERT_TRUE(forbid_calls(SYS_madvise, SYS_madvise, EINVAL));

  own(try_register(pd, pages.data + 1, 2 * page - 1, IBV_ACCESS_LOCAL_WRITE));
  expect_null(try_register(pd, pages.data + 1, 2 * page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
  own(try_register(pd, pages.data, 3 * page, 0));
  expect_null(try_register(pd, pages.data, 3 * page + 1, 0), EFAULT);
  EXPECT_TRUE(pages.first(3 * page).holds(1));

  own(try_register(pd, fresh.data, page, IBV_ACCESS_LOCAL_WRITE));
  unsigned char resident = 0;
  ok(mincore(fresh.data, page, &resident));
  EXPECT_EQ(resident & 1, 1);
}

// A pipe takes RWF_NOWAIT since Linux 6.4.
SCENARIO(OldKernel, AnEventThatIsWithdrawnLeavesItsChannelQuiet) {
  ASSERT_TRUE(forbid_calls(SYS_preadv2, SYS_preadv2, EOPNOTSUPP));
  CmNode side;
  rdma_cm_id* const id = side.make_id();
  ok(rdma_resolve_addr(id, nullptr, Endpoint().native(), 1000));
  wait_readable(side.channel->fd);
  side.ids.destroy(id);
  EXPECT_FALSE(is_readable(side.channel->fd));
}

}  // namespace
}  // namespace suite
