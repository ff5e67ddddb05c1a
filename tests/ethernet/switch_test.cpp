// Switches in one thread, with socket pairs for interfaces.
#include "protocols/ethernet/switch.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <algorithm>
#include <set>

#include "../api/fixture.hpp"

namespace weft::ethernet {
namespace {

using namespace std::chrono_literals;
using test::must;

constexpr std::uint16_t usual_mtu = 9000;
constexpr char everyone = '\xFF';

Address address_of(int number) { return must(Address::parse("10.77.0.1", 7000 + number)); }

/// A station is one letter, six times. Those with an even code are individuals.
std::string frame(char from, char to, const std::string& payload) {
  return std::string(6, to) + std::string(6, from) + "\x88\xB5" + payload;
}

struct Member {
  Member(bridge::Loop& loop, int number, const std::vector<int>& others, std::uint16_t mtu) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data());
    kernel = UniqueFd(ends[0]);
    interface = UniqueFd(ends[1]);
    SwitchOptions options{.local = address_of(number), .mtu = mtu};
    for (const int other : others) options.peers.push_back(address_of(other));
    options.on_up = [this](const Address& peer) { up.insert(peer.port()); };
    options.on_down = [this](const Address& peer, const std::string& cause) {
      up.erase(peer.port());
      causes.insert(cause);
    };
    member = std::make_unique<Switch>(loop, interface.number(), options);
    must(member->start());
  }

  bool offer(const std::string& bytes) const {
    return write(kernel.number(), bytes.data(), bytes.size()) > 0;
  }
  /// Empty if there is none.
  std::string take() const {
    std::string bytes(largest_frame(usual_mtu) + 100, 0);
    bytes.resize(std::max<ssize_t>(read(kernel.number(), bytes.data(), bytes.size()), 0));
    return bytes;
  }

  UniqueFd kernel;
  UniqueFd interface;
  std::set<int> up;
  std::set<std::string> causes;
  std::unique_ptr<Switch> member;
};

class Ethernet : public testing::Test {
 protected:
  void run_until(const auto& done) {
    for (const Deadline deadline = test::patience; !done(); must(loop.turn(deadline))) {
      if (deadline.has_passed()) throw std::runtime_error("the switches made no progress");
    }
  }
  void start(int number) {
    members[number] = std::make_unique<Member>(
        loop, number, std::vector{(number + 1) % 3, (number + 2) % 3}, usual_mtu);
  }
  void await_mesh() {
    run_until([&] {
      return std::ranges::all_of(members, [](const auto& each) { return each->up.size() == 2; });
    });
  }
  void start_all() {
    for (const int number : {0, 1, 2}) start(number);
    await_mesh();
  }
  /// Frames keep their order, so this also shows that `receivers` were given no other before it.
  void expect_path(int sender, const std::string& bytes, const std::vector<int>& receivers) {
    ASSERT_TRUE(members[sender]->offer(bytes));
    for (const int receiver : receivers) {
      std::string taken;
      run_until([&] { return !(taken = members[receiver]->take()).empty(); });
      EXPECT_EQ(taken, bytes) << "from " << sender << " to " << receiver;
    }
  }

  bridge::Loop loop;
  std::array<std::unique_ptr<Member>, 3> members;
};

TEST_F(Ethernet, FramesFloodUntilTheirStationIsLearnedAndFollowItWhenItMoves) {
  start_all();
  expect_path(0, frame('b', 'd', "unknown"), {1, 2});
  expect_path(1, frame('d', 'b', "learned"), {0});
  expect_path(0, frame('b', 'd', std::string(usual_mtu, 'x')), {1});
  ASSERT_TRUE(members[0]->offer(frame('b', 'd', std::string(usual_mtu + 9, 'x'))));
  ASSERT_TRUE(members[0]->offer("runt"));
  expect_path(0, frame('b', everyone, "broadcast"), {1, 2});
  expect_path(2, frame('d', everyone, "moved"), {0, 1});
  expect_path(0, frame('b', 'd', "to the new place"), {2});
  expect_path(0, frame('b', everyone, "last"), {1, 2});
}

TEST_F(Ethernet, APeerThatLeavesIsForgottenAndReturns) {
  start_all();
  expect_path(2, frame('f', everyone, "here"), {0, 1});
  members[2].reset();
  run_until([&] { return members[0]->up.size() == 1 && members[1]->up.size() == 1; });
  expect_path(0, frame('b', 'f', "flooded"), {1});
  start(2);
  await_mesh();
  expect_path(0, frame('b', 'f', "found again"), {1, 2});
}

TEST_F(Ethernet, APeerThatStopsTakingFramesDoesNotStopTheOthers) {
  start(0);
  start(1);
  bridge::Loop separate;
  const Member stopping(separate, 2, {0, 1}, usual_mtu);
  for (const Deadline deadline = test::patience; members[0]->up.size() != 2;) {
    ASSERT_FALSE(deadline.has_passed());
    must(separate.turn(1ms));
    must(loop.turn(1ms));
  }
  for (std::uint32_t number = 0; number < 10 * Trunk::window; ++number) {
    expect_path(0, frame('b', everyone, std::to_string(number)), {1});
  }
}

TEST_F(Ethernet, StrangersAndOtherMtusAreTurnedAwayWithTheReason) {
  const Member first(loop, 0, {1}, usual_mtu);
  const Member second(loop, 1, {0}, 1500);
  const Member stranger(loop, 2, {0}, usual_mtu);
  run_until([&] {
    return first.causes.contains("its MTU is 1500 and ours 9000") &&
           second.causes.contains("its MTU is 9000 and ours 1500") &&
           first.causes.contains("it asks to join, but is not among the peers");
  });
  EXPECT_TRUE(first.up.empty());
}

TEST(MacTable, IsBoundedAndAges) {
  MacTable table;
  const Clock::time_point start = Clock::time_point() + 1h;
  table.learn({0x0100'5E00'0001}, 1, start);
  EXPECT_EQ(table.size(), 0U);
  for (std::uint64_t value = 0; value < 5000; ++value) table.learn({value}, 1, start);
  EXPECT_EQ(table.size(), MacTable::capacity);
  EXPECT_EQ(table.find({4999}, start), std::nullopt);
  table.learn({7}, 2, start + 200s);
  EXPECT_EQ(table.find({8}, start + 299s), 1U);
  EXPECT_EQ(table.find({8}, start + 300s), std::nullopt);
  table.learn({4999}, 3, start + 300s);
  EXPECT_EQ(table.size(), 2U);
  EXPECT_EQ(table.find({7}, start + 300s), 2U);
}

}  // namespace
}  // namespace weft::ethernet
