// What the keeper answers, what a requester makes of it, and how the seating is read.
#include "harness/pair.hpp"
#include "keeper/accounts.hpp"
#include "link/udp/seating.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using link::udp::Ledger;
using link::udp::LedgerBook;

class Keepers : public Pair {
 protected:
  void SetUp() override {
    link.like_a_network = true;
    connect({.timeout = 16, .retry_cnt = 0, .rnr_retry = 0});
  }

  /// What Bob's keeper says to a request, when Bob has answered all before number 5.
  std::string reply(wire::Operation operation, std::uint32_t number, bool patient = true) {
    const keeper::Reply reply = keeper::reply_to(forge(bob, operation, number).run,
                                                 {{.peer_is_patient = patient}, {first_psn + 5}});
    return (reply.ack ? "ack " + std::to_string(*reply.ack - first_psn) : "") +
           (reply.not_ready ? " rnr " + std::to_string(*reply.not_ready - first_psn) : "");
  }
};

TEST_F(Keepers, AcknowledgeOnlyWhatTheProgramHas) {
  using enum wire::Operation;
  EXPECT_EQ(reply(send, 3), "ack 4");
  EXPECT_EQ(reply(send, 5), "ack 4 rnr 5");
  EXPECT_EQ(reply(send, 5, false), "ack 4");
  EXPECT_EQ(reply(write, 6), "");
  EXPECT_EQ(reply(read, 3), "ack 2 rnr 3");
  EXPECT_EQ(reply(fetch_add, 3, false), "ack 2");
  EXPECT_EQ(reply(acknowledge, 5), "");
}

TEST_F(Keepers, ARepeatedAckKeepsARequesterWaitingOnlyWhileItComes) {
  link.cut = true;
  alice.post({IBV_WR_RDMA_WRITE});
  for (int count = 0; count < 100; ++count) {
    deliver(forge(alice, wire::Operation::acknowledge, wire::mask24));
    run_for(200ms);
  }
  EXPECT_EQ(alice.sent(), successes(0));
  run_for(2 * wire::timeout_for(16));
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_RETRY_EXC_ERR});
}

// Linux's 9P client allows its server no retry.
TEST_F(Keepers, AProbeOrItsAckMayBeLostThoughNoRetryIsAllowed) {
  for (const char* const lost : {"write 0", "write 0", "ack 0"}) link.drop(lost);
  alice.post({IBV_WR_RDMA_WRITE, 0});
  run_for(1s);
  EXPECT_EQ(alice.sent(), successes(1));
}

TEST(Ledgers, ShowWhatWasAnsweredAndWhatTheConnectionAskedOfThePeer) {
  const std::unique_ptr<LedgerBook> book = std::move(*LedgerBook::create());
  LedgerBook::Note queue_pair;
  LedgerBook::Note connection;
  queue_pair.write(*book, Ledger::Kind::queue_pair, {.own_qp = {7}, .peer_is_patient = 1}, {10});
  connection.write(*book, Ledger::Kind::connection, {.own_qp = {7}, .peer_is_patient = 0});
  const auto account = [&] { return keeper::Accounts::copy_of(book->ledger()).queue_pairs.at(7); };
  const auto next_after = [&](wire::Syndrome syndrome, std::uint32_t psn, std::uint32_t bytes) {
    queue_pair.advance({.syndrome = syndrome, .psn = {psn}, .mtu = mtu}, bytes);
    return account().progress.next.value;
  };
  EXPECT_EQ(account().terms.peer_is_patient, 0);
  EXPECT_EQ(next_after(wire::ack_without_credits, 11, 0), 12U);
  EXPECT_EQ(next_after(wire::nak_sequence, 13, 0), 13U);
  EXPECT_EQ(next_after(wire::ack_without_credits, 13, 3 * mtu), 16U);
  EXPECT_EQ(next_after(wire::ack_without_credits, 13, mtu), 16U);
  queue_pair.clear();
  EXPECT_TRUE(keeper::Accounts::copy_of(book->ledger()).queue_pairs.empty());
}

TEST(Ledgers, ThatAreFullOfNoiseCanBeCopied) {
  const std::unique_ptr<LedgerBook> book = std::move(*LedgerBook::create());
  const Bytes noise = Dice(1).bytes(1 << 18);
  std::copy(noise.begin(), noise.end(), reinterpret_cast<std::byte*>(&book->ledger()));
  book->ledger().used = UINT32_MAX;
  const keeper::Accounts accounts = keeper::Accounts::copy_of(book->ledger());
  EXPECT_FALSE(accounts.queue_pairs.empty());
  EXPECT_LT(accounts.connections.size(), noise.size() / sizeof(Ledger::Entry));
}

TEST(Seatings, TakeOnlyWellFormedNamesOfListeningSockets) {
  const auto row = [](const char* flags, const char* name) {
    return std::string("0000: 00000002 00000000 ") + flags + " 0005 01 123 @weft/" + name + "\n";
  };
  const auto seating = link::udp::Seating::parse(
      row("00010000", ":roce/seat/2/900/17") + row("00010000", ":roce/seat/0/5") +
      row("00000000", ":roce/seat/0/5") + row("00010000", ":roce/seat/3") +
      row("00010000", ":roce/seat/4/1024") + row("00010000", ":roce/seat/x/6") +
      row("00000000", ":roce/listen/tcp/7471/10.0.0.1/5") +
      row("00000000", "default/listen/tcp/80/10.0.0.1/5"));
  ASSERT_EQ(seating.seats.size(), 2U);
  EXPECT_EQ(seating.seats[0].name(), "weft/:roce/seat/0/5");
  EXPECT_EQ(seating.seats[1].name(), "weft/:roce/seat/2/900/17");
  ASSERT_EQ(seating.listeners.size(), 1U);
  EXPECT_EQ(seating.listeners[0].port, 7471);
}

}  // namespace
}  // namespace weft::test
