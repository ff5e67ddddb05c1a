// Rings and frames, with a peer that writes whatever it likes into the memory that it shares.
#include "base/unix_socket.hpp"
#include "harness/pair.hpp"
#include "link/local/inbox.hpp"

namespace weft::test {
namespace {

namespace local = link::local;
using wire::Operation;

bool push(RingWriter& writer, const Bytes& frame) {
  std::byte* const room = writer.reserve(frame.size());
  if (room == nullptr) return false;
  std::memcpy(room, frame.data(), frame.size());
  writer.publish(frame.size());
  return true;
}

class Rings : public testing::Test {
 protected:
  Bytes take() {
    const std::span<const std::byte> frame = reader.peek();
    Bytes copy = copy_of(frame);
    reader.pop(frame);
    reader.release();
    return copy;
  }
  std::uint32_t fill_up() {
    std::uint32_t count = 0;
    while (count <= Ring::cell_count && push(writer, Bytes(1))) ++count;
    return count;
  }

  std::unique_ptr<Ring> ring = std::make_unique<Ring>();
  RingWriter writer{*ring};
  RingReader reader{*ring};
};

TEST_F(Rings, FramesOfAnySizeComeOutWholeOverManyLaps) {
  Dice dice(1);
  std::deque<Bytes> model;
  while (writer.position() < 20 * Ring::cell_count) {
    Bytes frame = dice.bytes(1 + dice.below(dice.percent(10) ? Ring::largest_frame : 200));
    if (dice.percent(60) && push(writer, frame)) {
      model.push_back(std::move(frame));
    } else if (model.empty()) {
      ASSERT_TRUE(reader.peek().empty());
    } else {
      ASSERT_TRUE(same(take(), model.front()));
      model.pop_front();
    }
  }
}

TEST_F(Rings, AReaderThatKeepsUpLeavesMostOfTheRingUntouched) {
  for (int count = 0; count < 10'000; ++count) {
    ASSERT_TRUE(push(writer, Bytes(100, std::byte{1})));
    ASSERT_EQ(take().size(), 100U);
  }
  constexpr std::size_t two_pages = 8192;
  EXPECT_EQ(std::ranges::count(std::span(ring->cells).subspan(two_pages), std::byte{1}), 0);
}

TEST_F(Rings, AReaderThatFallsBehindGetsTheWholeRingAfterAll) {
  for (int count = 0; count < 1000; ++count) {
    ASSERT_TRUE(push(writer, Bytes(1)));
    take();
  }
  std::uint32_t held = 0;
  for (int round = 0; round < 8; ++round) {
    held = fill_up();
    for (std::uint32_t left = held; left > 0; --left) ASSERT_EQ(take().size(), 1U);
  }
  EXPECT_EQ(held, Ring::cell_count - 1);
}

TEST_F(Rings, TheLargestFrameFitsInTheLastCell) {
  for (std::uint32_t count = fill_up(); count > 0; --count) take();
  ASSERT_EQ(writer.position(), Ring::cell_count - 1);
  const Bytes frame = Dice(1).bytes(Ring::largest_frame);
  ASSERT_TRUE(push(writer, frame));
  EXPECT_LE(reader.peek().data() + frame.size(), std::end(ring->cells));
  EXPECT_TRUE(same(take(), frame));
}

TEST_F(Rings, AFullRingHasRoomOnlyOnceTheReaderReleases) {
  EXPECT_EQ(fill_up(), Ring::cell_count - 1);
  reader.pop(reader.peek());
  EXPECT_EQ(fill_up(), 0U);
  EXPECT_FALSE(writer.passed(1));
  reader.release();
  EXPECT_TRUE(writer.passed(1));
  EXPECT_FALSE(writer.passed(2));
  EXPECT_EQ(fill_up(), 1U);
}

TEST_F(Rings, PayloadThatImitatesTheNextLapsStampIsNoFrame) {
  constexpr std::uint32_t imitated = Ring::cell_count + 1;
  const std::uint64_t stamp = Ring::stamp_for(imitated, 8);
  Bytes frame(Ring::cell_size);
  std::memcpy(&frame[Ring::cell_size - Ring::stamp_size], &stamp, sizeof stamp);
  ASSERT_TRUE(push(writer, frame));
  ASSERT_TRUE(Ring::stamped_for(ring->stamp(imitated), imitated));
  take();
  for (int count = 0; writer.position() != imitated; ++count) {
    ASSERT_LE(count, Ring::cell_count);
    ASSERT_TRUE(push(writer, Bytes(1)));
    take();
  }
  EXPECT_TRUE(reader.peek().empty());
}

TEST_F(Rings, AReaderCannotClaimMoreThanWasWrittenNorGoBack) {
  fill_up();
  take();
  take();
  ASSERT_EQ(writer.refresh(), 2U);
  for (const std::uint32_t claim : {1U, Ring::cell_count, 1U << 31, UINT32_MAX}) {
    ring->consumed = claim;
    EXPECT_EQ(writer.refresh(), 2U);
  }
  EXPECT_EQ(fill_up(), 2U);
}

TEST_F(Rings, AStampWithAnOversizeLengthIsNoFrame) {
  ring->stamp(0) = Ring::stamp_for(0, Ring::largest_frame + 1);
  EXPECT_TRUE(reader.peek().empty());
}

/// Mostly what an engine might accept, since pure noise never gets past the first check.
Bytes plausible_frame(Dice& dice, wire::Service service, wire::Qpn qp, std::uint32_t key) {
  const auto some_length = [&] {
    return dice.one_of({0U, 0U, 8U, 8U, mtu, mtu, 2 * mtu, dice.below(4 * mtu)});
  };
  wire::Run run{.service = service,
                .operation = static_cast<Operation>(dice.below(9)),
                .flags = dice.one_of<std::uint8_t>({1, 2, 7, 7, 7, std::uint8_t(dice.next())}),
                .syndrome = {dice.one_of<std::uint8_t>({0x1F, 0x1F, 0x21, 0x60, 0x62})},
                .dest_qp = qp,
                .psn = first_psn + dice.below(4),
                .length = some_length(),
                .mtu = dice.percent(90) ? mtu : 128U << dice.below(7),
                .qkey = qkey};
  if (service != wire::Service::rc && dice.percent(80)) {
    run.operation = dice.one_of({Operation::send, Operation::write});
  }
  const std::uint64_t end = Node::iova + Node::region_size;
  run.reth = {dice.one_of({Node::iova, Node::iova - 8, end, end - 8, end - mtu, dice.next()}), key,
              dice.one_of({run.length, run.length, some_length(), UINT32_MAX})};
  const std::uint32_t header = local::header_size(run);
  const bool referenced = (run.flags & local::by_reference) != 0;
  Bytes frame = dice.bytes(referenced ? header + sizeof(local::Reference)
                                      : local::payload_offset(header, run.length) + run.length);
  local::write_header(frame.data(), run, header);
  if (dice.percent(20)) dice.fill({&frame[dice.below(header)], 1});
  if (dice.percent(5)) frame.resize(1 + dice.below(frame.size()));
  return frame;
}

TEST(Frames, AnAcceptedHeaderIsOneThatTheEngineCanRelyOn) {
  Dice dice(2);
  int accepted = 0;
  for (int count = 0; count < 20'000; ++count) {
    const Bytes frame =
        dice.percent(10) ? dice.bytes(dice.below(200))
                         : plausible_frame(dice, static_cast<wire::Service>(dice.below(5)), {}, 0);
    wire::Run run{};
    const std::uint32_t size = local::read_header(frame, run);
    if (size == 0) continue;
    ++accepted;
    const bool referenced = (run.flags & local::by_reference) != 0;
    ASSERT_EQ(frame.size(), referenced ? size + sizeof(local::Reference)
                                       : local::payload_offset(size, run.length) + run.length);
    ASSERT_TRUE(std::has_single_bit(run.mtu) && run.mtu >= 256 && run.mtu <= wire::largest_mtu);
    ASSERT_TRUE(run.service <= wire::Service::xrc && run.psn.value <= wire::mask24);
    ASSERT_TRUE(run.operation <= Operation::atomic_acknowledge);
    ASSERT_TRUE(wire::is_reliable(run.service) ||
                (run.operation <= Operation::write && !referenced));
    ASSERT_TRUE(run.service != wire::Service::ud || run.operation == Operation::send);
  }
  EXPECT_GT(accepted, 2000);
}

/// The test is the sender on a channel whose inbox feeds Bob's engine.
class Scribbler : public Pair {
 protected:
  void open_channel() {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
    socket_ = std::move(*Descriptor::adopt(ends[0]));
    inbox_socket_ = std::move(*Descriptor::adopt(ends[1]));
    const Result<Descriptor> memfd = make_sealed_memfd("scribbled", sizeof(local::Channel));
    ASSERT_TRUE(memfd);
    mapping_ = std::move(*Mapping::of_shared(*memfd, sizeof(local::Channel)));
    inbox_ = std::make_unique<local::Inbox>(
        host_, local::Ends{}, inbox_socket_,
        std::move(*Mapping::of_shared(*memfd, sizeof(local::Channel))));
  }

  /// Gives responses something to answer, and requests somewhere to land.
  void give_bob_work(ibv_qp_type type) {
    connect({.type = type});
    for (int count = 0; count < 2; ++count) bob.post_receive(2 * mtu, Node::region_size - 2 * mtu);
    for (int count = 0; count < 4 && type == IBV_QPT_RC; ++count) {
      bob.post(dice_.one_of<Work>({{.flags = IBV_SEND_INLINE},
                                   {IBV_WR_RDMA_READ, 8, Node::region_size - 8},
                                   {IBV_WR_RDMA_READ, 2 * mtu, Node::region_size - 2 * mtu},
                                   {IBV_WR_ATOMIC_FETCH_AND_ADD, 8, Node::region_size - 8}}));
    }
  }

  void scribble(ibv_qp_type type, wire::Service service) {
    ASSERT_NO_FATAL_FAILURE(open_channel());
    auto& channel = mapping_.as<local::Channel>();
    std::array writers{RingWriter(channel.requests), RingWriter(channel.responses)};
    for (int connection = 0; connection < 40; ++connection) {
      link.room_for_requests = link.room_for_responses = 32;
      give_bob_work(type);
      for (std::uint32_t left = 1 + dice_.below(8); left > 0; --left) {
        push(writers[dice_.below(2)],
             plausible_frame(dice_, service, bob.qp().number(), bob.key()));
        inbox_->take_in(8, link::Taker::program);
      }
      for (int period = 0; period < 2; ++period) clock.tick_until(clock.now() + ack_timeout);
      bob.sent();
      bob.received();
    }
    // Last, because it stalls the rings: noise over the control words, and stamps of any size.
    dice_.fill({mapping_.data(), offsetof(local::Channel, requests) + Ring::cell_size});
    for (std::uint32_t cell = 0; cell < Ring::cell_count; ++cell) {
      channel.requests.stamp(cell) = Ring::stamp_for(cell, dice_.below(33'500)) | dice_.below(2);
    }
    inbox_->drain(link::Taker::progress_thread);
  }

 private:
  Dice dice_{3};
  Settings settings_;
  std::unique_ptr<Reactor> reactor_ = std::move(*Reactor::create());
  link::Instruments instruments_;
  transport::ib::ShortPath short_path_{bob.device, bob.core};
  link::Host host_{settings_,         instruments_,    *reactor_,   clock,
                   bob.core.counters, bob.core.agenda, &bob.engine, &short_path_};
  Descriptor inbox_socket_;
  Descriptor socket_;
  Mapping mapping_;
  std::unique_ptr<local::Inbox> inbox_;
};

// The fixture checks that nothing around the region was written.
TEST_F(Scribbler, ReachesNoMemoryThatItWasNotGranted) {
  int overreads = 0;
  link.tamper = [&](const Packet& packet) {
    // Bob sends nothing but 8 inline bytes.
    if (packet.run.operation == Operation::send && packet.run.length != 8) ++overreads;
  };
  for (int round = 0; round < 150; ++round) scribble(IBV_QPT_RC, wire::Service::rc);
  for (int round = 0; round < 5; ++round) {
    scribble(IBV_QPT_UC, wire::Service::uc);
    scribble(IBV_QPT_UD, wire::Service::ud);
  }
  EXPECT_EQ(overreads, 0);
  EXPECT_GT(bob.device.total_counters().malformed, 0U);
  EXPECT_GT(bob.device.total_counters().packets_received, 5000U);
}

}  // namespace
}  // namespace weft::test
