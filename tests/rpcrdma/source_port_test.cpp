// From which port a bridge sends each call. tests/storage/ has the same on real connections.
#include "protocols/rpcrdma/source_port.hpp"

#include <gtest/gtest.h>

#include <set>

#include "messages.hpp"

namespace weft::rpcrdma::test {
namespace {

constexpr std::uint16_t home = SourcePort::first;

class SourcePorts : public testing::Test {
 protected:
  struct Session {
    explicit Session(SourcePorts& test, std::uint64_t client = 0)
        : source(
              test.table, client,
              {[&test, this](std::uint16_t wanted) -> Status {
                 if (!test.bound.insert(wanted).second) return fail("bind", EADDRINUSE);
                 port = wanted;
                 return {};
               },
               [&test, this] { test.bound.erase(std::exchange(port, 0)); }, [this] { ++wakes; }}) {
      EXPECT_TRUE(source.open());
    }

    /// The port that it goes from, or 0 if it has to wait.
    std::uint16_t send(const Message& call) {
      const Result<bool> admitted = source.admit(call);
      EXPECT_TRUE(admitted);
      return admitted && *admitted ? port : 0;
    }

    std::uint16_t port = 0;
    int wakes = 0;
    SourcePort source;
  };

  /// As a session that is not the client's first, and ends without the reply.
  void send_from_second_port(const Message& call) {
    const Session first(*this);
    ASSERT_EQ(Session(*this).send(call), home + 1);
  }

  std::set<std::uint16_t> bound;
  PortTable table;
};

TEST_F(SourcePorts, AClientBeginsAtItsOwnPortAndPassesThoseInUse) {
  EXPECT_EQ(Session(*this, 7).port, home + 7);
  bound.insert(65535);
  const Session first(*this, SourcePort::count - 1);
  EXPECT_EQ(first.port, home);
  EXPECT_EQ(Session(*this, SourcePort::count - 1).port, home + 1);
}

TEST_F(SourcePorts, AResentCallWaitsForTheSessionsOtherCallsAndThenMovesIt) {
  send_from_second_port(other_call(1));
  Session session(*this);
  EXPECT_EQ(session.send(other_call(2)), home);
  EXPECT_EQ(session.send(other_call(1)), 0);
  session.source.finish(2);
  EXPECT_EQ(session.send(other_call(1)), home + 1);
  EXPECT_EQ(session.send(other_call(3)), home + 1);
}

TEST_F(SourcePorts, OtherArgumentsOrAnotherClientMakeAnotherCall) {
  send_from_second_port(other_call(1));
  EXPECT_EQ(Session(*this).send(other_call(1, 4)), home);
  EXPECT_EQ(Session(*this, 7).send(other_call(1)), home + 7);
}

TEST_F(SourcePorts, FreshCredentialsDoNot) {
  const auto sealed = [](std::uint32_t sequence) {
    return words({1, 0, 2, 100003, 3, 12, 6, 20, 1, 0, sequence, 3, 0, 6, 4, sequence, sequence});
  };
  send_from_second_port(sealed(1));
  EXPECT_EQ(Session(*this).send(sealed(2)), home + 1);
}

TEST_F(SourcePorts, CallsInAnNfsSessionStayOnTheConnectionThatIsBoundToIt) {
  send_from_second_port(compound(1, 0));
  EXPECT_EQ(Session(*this).send(compound(1, 0)), home);
}

TEST_F(SourcePorts, SessionsThatHaveEachOthersPortsSwapOnceTheirCallsAreAnswered) {
  {
    Session first(*this), second(*this);
    first.send(other_call(1));
    second.send(other_call(2));
  }
  Session second(*this), first(*this);
  EXPECT_EQ(second.send(other_call(3)), home);
  EXPECT_EQ(first.send(other_call(1)), 0);
  EXPECT_EQ(second.wakes, 1);
  second.source.settle();
  EXPECT_EQ(second.port, home);
  EXPECT_EQ(second.send(other_call(2)), 0);

  second.source.finish(3);
  EXPECT_EQ(second.send(other_call(2)), home + 1);
  EXPECT_EQ(first.wakes, 1);
  EXPECT_EQ(first.send(other_call(1)), home);
}

TEST_F(SourcePorts, AnIdleSessionGivesWayAndNoNewOneTakesItsPlace) {
  Session(*this).send(other_call(1));
  Session idle(*this), resending(*this);
  EXPECT_EQ(resending.send(other_call(1)), 0);
  idle.source.settle();
  EXPECT_EQ(idle.send(other_call(2)), home + 1);
  EXPECT_EQ(resending.send(other_call(1)), home);
}

TEST_F(SourcePorts, ACallWhosePortAnotherProgramHasTakenStillGoes) {
  send_from_second_port(other_call(1));
  bound.insert(home + 1);
  EXPECT_EQ(Session(*this).send(other_call(1)), home);
}

TEST_F(SourcePorts, UnansweredCallsAndTheLastAnsweredOnesAreRemembered) {
  {
    const Session first(*this);
    Session second(*this);
    for (std::uint32_t xid = 1; xid <= 1000; ++xid) {
      second.send(other_call(xid));
      if (xid != 1) second.source.finish(xid);
    }
  }
  EXPECT_EQ(Session(*this).send(other_call(1)), home + 1);
  EXPECT_EQ(Session(*this).send(other_call(1000 - 32)), home + 1);
  EXPECT_EQ(Session(*this).send(other_call(2)), home);
}

TEST_F(SourcePorts, SessionsThatEndedLongAgoAreForgotten) {
  send_from_second_port(other_call(0));
  for (std::uint32_t xid = 1; xid <= 1024; ++xid) Session(*this).send(other_call(xid));
  EXPECT_EQ(Session(*this).send(other_call(0)), home);
}

}  // namespace
}  // namespace weft::rpcrdma::test
