// Memory, addresses and deadlines.
#include "fixture.hpp"

namespace weft::test {
namespace {

using Memory = Fixture;

TEST_F(Memory, SlicesAreCheckedWithoutOverflow) {
  const Buffer buffer = holding("0123456789");
  EXPECT_EQ(must(must(buffer.slice(2, 6)).slice(1, 5)).text(), "34567");
  EXPECT_EQ(must(buffer.slice(10, 0)).size(), 0U);
  EXPECT_EQ(code_of(buffer.slice(5, 6)), ERANGE);
  EXPECT_EQ(code_of(buffer.slice(2, SIZE_MAX)), ERANGE);
  const RemoteSlice remote = must(RemoteSlice::from_wire({0x0A0B0C0D}, 0x0102, 10));
  EXPECT_EQ(text_of(remote.encode()),
            std::string_view("\0\0\0\0\0\0\1\2\0\0\0\0\0\0\0\x0A\x0A\x0B\x0C\x0D", 20));
  EXPECT_EQ(must(remote.slice(4, 6)).address(), 0x0106U);
  EXPECT_EQ(code_of(remote.slice(4, UINT64_MAX)), ERANGE);
  EXPECT_EQ(code_of(RemoteSlice::from_wire({}, UINT64_MAX, 2)), ERANGE);
  EXPECT_EQ(code_of(RemoteSlice::decode(bytes_of("short"))), EBADMSG);
}

TEST_F(Memory, ABuffersContentsStayWithinItsCapacity) {
  Buffer buffer = must(domain.allocate(8));
  must(buffer.assign("head"));
  must(buffer.append(bytes_of("body")));
  EXPECT_EQ(code_of(buffer.append(bytes_of("!"))), EMSGSIZE);
  EXPECT_EQ(code_of(buffer.assign("far too long")), EMSGSIZE);
  must(buffer.remove_prefix(4));
  EXPECT_EQ(code_of(buffer.resize(5)), EMSGSIZE);
  EXPECT_EQ(code_of(buffer.remove_prefix(5)), ERANGE);
  EXPECT_EQ(buffer.text(), "body");
  EXPECT_EQ(code_of(domain.allocate(0)), EINVAL);
  EXPECT_EQ(code_of(domain.create_pool(SIZE_MAX / 8, 64)), ENOMEM);
}

TEST_F(Memory, APoolBufferReturnsWithItsLastSlice) {
  const Pool pool = must(domain.create_pool(1, 8));
  Slice part = must(must(pool.take()).slice(2, 2));
  EXPECT_EQ(code_of(pool.take()), EAGAIN);
  part = {};
  EXPECT_EQ(must(pool.take()).size(), 8U);
}

TEST_F(Memory, BorrowedMemoryIsUsedInPlaceUntilItsRegionEnds) {
  auto [client, server] = connected();
  static constexpr std::array<std::byte, 100> constant{std::byte{'c'}};
  std::optional<Region> region = must(domain.borrow_read_only(constant));
  const Slice whole = region->slice();
  EXPECT_EQ(code_of(client.receive(whole)), EAGAIN);
  EXPECT_EQ(code_of(domain.expose(whole, Access::write)), EACCES);
  must(client.wait(client.send(whole), patience));
  EXPECT_EQ(must(server.next_message(patience)).text(), text_of(constant));
  EXPECT_EQ(code_of(server.receive(whole)), EACCES);
  EXPECT_FALSE(must(client.expose(whole, Access::read)).is_window());
  EXPECT_EQ(code_of(region->close()), EBUSY);
  region.reset();
  EXPECT_EQ(code_of(client.send(whole)), EINVAL);
}

TEST_F(Memory, NothingIsOpenToThePeerByDefault) {
  auto [client, server] = connected();
  const Buffer secret = holding("secret");
  const Exposure exposure = must(domain.expose(secret.slice(), Access::read));
  must(client.write(copy_of("public"), exposure.remote()));
  until_closed(client);
  EXPECT_EQ(secret.text(), "secret");
}

TEST_F(Memory, ChildrenKeepTheirParentsAlive) {
  std::optional<Domain> own = must(Domain::create(must(Device::open(domain.device().name()))));
  std::optional<CompletionQueue> completions = must(CompletionQueue::create(*own, {.capacity = 1}));
  Buffer buffer = must(must(own->create_pool(2, 256)).take());
  Connection client = started({.queues = {.completions = &*completions}});
  own.reset();
  completions.reset();
  Connection server = accepted(client);
  must(client.wait(client.send(std::move(buffer)), patience));
  EXPECT_EQ(server.next_message(patience).size(), 256U);
  EXPECT_EQ(code_of(Device::open("absent")), ENODEV);
}

TEST(Addresses, ParseAndPrint) {
  EXPECT_EQ(must(Address::parse("10.1.2.3", 7)).to_string(), "10.1.2.3:7");
  EXPECT_EQ(must(Address::parse("10.1.2.3:65535", 7)).port(), 65535);
  EXPECT_EQ(must(Address::parse("fd77::1", 7)).to_string(), "[fd77::1]:7");
  EXPECT_EQ(must(Address::parse("[fd77::1]:9")), must(Address::parse("[fd77::1]", 9)));
  EXPECT_TRUE(must(Address::parse("::")).is_wildcard());
  for (const char* const bad : {"", ":7", "10.1.2.3:", "10.1.2.3:65536", "[::1", "[::1]7"}) {
    EXPECT_EQ(code_of(Address::parse(bad)), EINVAL) << bad;
  }
}

TEST(Deadlines, DoNotOverflow) {
  EXPECT_TRUE(Deadline(std::chrono::hours::max()).is_never());
  EXPECT_EQ(Deadline().poll_timeout(), -1);
  EXPECT_EQ(Deadline(-1s).poll_timeout(), 0);
}

}  // namespace
}  // namespace weft::test
