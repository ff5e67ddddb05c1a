// What a program sees that spins on memory while messages land in it.
//
// These cases sample. A slow machine makes them weaker, but cannot make them fail.

#include "harness/mirror.hpp"
#include "harness/pair.hpp"
#include "harness/stepping.hpp"

namespace suite {
namespace {

constexpr std::uintptr_t cache_line = 64;

/// Each message fills a range with one byte, which is higher than that of the message before.
/// So an aligned word must hold one value, and none may be higher than those before it in its line.
UNWATCHED const char* flaw_in_line(const Buffer& range, std::uintptr_t within, bool ordered) {
  const auto start = reinterpret_cast<std::uintptr_t>(range.data);
  const std::uintptr_t low = std::max(start, within & -cache_line);
  std::uint8_t later = 0;
  for (std::uintptr_t end = std::min(start + range.size, (within | (cache_line - 1)) + 1);
       end > low;) {
    std::uintptr_t size = 8;
    while (end % size != 0 || end - low < size) size /= 2;
    end -= size;
    const std::uint64_t word =
        __atomic_load_n(reinterpret_cast<const std::uint64_t*>(end & -8UL), __ATOMIC_ACQUIRE);
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(&word) + end % 8;
    if (size > 1 && std::memcmp(bytes, bytes + 1, size - 1) != 0) return "a word was torn";
    if (ordered && bytes[0] < later) return "a word landed before an earlier one of its line";
    later = bytes[0];
  }
  return nullptr;
}

/// Looks at both ends of the range, and wherever a packet may end. Null if all is well.
const char* flaw_in(const Buffer& range, bool ordered = true) {
  const std::size_t step = range.size <= kib ? cache_line : 4 * kib;
  for (std::size_t offset = 0; offset < range.size; offset += step) {
    if (const char* flaw = flaw_in_line(range, range.address() + offset, ordered)) return flaw;
  }
  return flaw_in_line(range, range.address() + range.size - 1, ordered);
}

UNWATCHED void flood(const Buffer& range, std::uint8_t value) {
  std::memset(range.data, value, range.size);
}

struct Extent {
  std::size_t offset;
  std::size_t size;
};

// Single words; several lines; across packets; and large enough to go by reference or by lease.
constexpr std::array<Extent, 10> extents{{{2, 2},
                                          {4, 4},
                                          {8, 8},
                                          {3, 13},
                                          {0, 192},
                                          {5, 507},
                                          {3, 4096 + 9},
                                          {0, 80 * kib},
                                          {4, 16 * kib},
                                          {1, 300 * kib + 3}}};

/// Repeats `round` for a moment.
void sample(const std::function<void()>& round,
            std::chrono::milliseconds span = std::chrono::milliseconds(8)) {
  const auto end = std::chrono::steady_clock::now() + span;
  do {
    round();
  } while (std::chrono::steady_clock::now() < end);
}

/// Messages from Bob's memory land in Alice's, while she spins on it and calls no verb.
struct Landing : RcPair {
  Buffer near = alice.buffer(mib);
  Buffer far = bob.buffer(2 * mib);

  void watch(ibv_wr_opcode opcode) {
    for (const Extent& extent : extents) {
      const Buffer range = near.slice(extent.offset, extent.size);
      const std::size_t count = std::min<std::size_t>(100, far.size / range.size);
      bob([=, far = far](Node&) {
        for (std::size_t i = 0; i < count; ++i) flood(far.slice(i * range.size, range.size), i + 1);
      });
      sample([&] { watch_batch(opcode, range, count); });
    }
  }

  void watch_batch(ibv_wr_opcode opcode, const Buffer& range, std::size_t count) {
    range.clear();
    const bool reads = opcode == IBV_WR_RDMA_READ;
    for (std::size_t i = 0; i < count; ++i) {
      if (opcode == IBV_WR_SEND) alice.receive(range);
      if (reads) alice.post(read_of(range, far.slice(i * range.size, range.size)));
    }
    const auto sending = bob.start([=, far = far](Node& self) {
      if (reads) return;
      for (std::size_t i = 0; i < count; ++i)
        self.post(transfer_of(opcode, far.slice(i * range.size, range.size), range));
      for (std::size_t i = 0; i < count; ++i) self.sent();
      self.perform(read_of({}, {}));
    });
    wait_until(
        [&] {
          for (int spin = 0; spin < 16; ++spin)
            EXPECT_STREQ(flaw_in(range), nullptr) << range.size << " at " << hex(range.address());
          return range.after(range.size - 1).bytes()[0] == count;
        },
        "the last message");
    for (std::size_t i = 0; i < count && opcode != IBV_WR_RDMA_WRITE; ++i)
      expect_completion(reads ? alice.send_cq : alice.recv_cq);
    sending.get();
  }
};

SCENARIO(Landing, WritesKeepWordsAndLines) { watch(IBV_WR_RDMA_WRITE); }
SCENARIO(Landing, SendsKeepWordsAndLines) { watch(IBV_WR_SEND); }
SCENARIO(Landing, ReadsKeepWordsAndLines) { watch(IBV_WR_RDMA_READ); }

SCENARIO(Landing, SendsKeepWordsAndLinesInOnDemandMemory) {
  near = alice.buffer(near.size, full_access | IBV_ACCESS_ON_DEMAND);
  watch(IBV_WR_SEND);
}

#ifdef SUITE_CAN_STEP

/// A poll takes the message in, and the range is looked at after each of its instructions.
struct Stepped {
  Alone sender;
  Alone receiver;

  Stepped() { connect_nodes(sender, receiver, {.timeout = 22}); }

  void watch(ibv_wr_opcode opcode) {
    for (const Extent& extent : extents) {
      if (extent.size >= 16 * kib) return;
      const Buffer from = sender.memory.first(extent.size);
      const Buffer to = receiver.memory.slice(extent.offset, extent.size);
      const Node& requester = opcode == IBV_WR_RDMA_READ ? receiver : sender;
      flood(from, 1);
      to.clear();
      if (opcode == IBV_WR_SEND) receiver.receive(to);
      // Polls keep the adapter's own thread away.
      sample([&] { EXPECT_TRUE(is_empty(sender.recv_cq)); }, std::chrono::milliseconds(2));
      requester.post(opcode == IBV_WR_RDMA_READ ? read_of(to, from)
                                                : transfer_of(opcode, from, to));
      const char* flaw = nullptr;
      const auto look = [&] { flaw = flaw != nullptr ? flaw : flaw_in(to); };
      ibv_wc none{};
      for (int poll = 0; poll < 8 && to.after(to.size - 1).is_blank(); ++poll)
        step_through([&] { ibv_poll_cq(sender.recv_cq, 1, &none); }, look);
      EXPECT_STREQ(flaw, nullptr) << to.size << " bytes at " << hex(to.address());
      requester.sent();
      requester.perform(read_of({}, {}));
      if (opcode == IBV_WR_SEND) receiver.received();
      EXPECT_EQ(to.bytes(), from.bytes());
    }
  }
};

SCENARIO(Stepped, WritesKeepWordsAndLines) { watch(IBV_WR_RDMA_WRITE); }
SCENARIO(Stepped, SendsKeepWordsAndLines) { watch(IBV_WR_SEND); }
SCENARIO(Stepped, ReadsKeepWordsAndLines) { watch(IBV_WR_RDMA_READ); }

#endif

/// Changes the words that `flaw_in` looks at in a range that starts on a page.
UNWATCHED void change_words(const Buffer& range, std::uint8_t value) {
  for (std::size_t page = 0; page < range.size; page += 4 * kib) {
    for (std::size_t at = page; at < page + cache_line; at += 8)
      *reinterpret_cast<volatile std::uint64_t*>(range.data + at) = value * 0x0101'0101'0101'0101UL;
  }
}

using Reading = RcPair;

SCENARIO(Reading, TakesEachWordWholeWhileItsOwnerChangesIt) {
  const Buffer stop = bob.buffer(8);
  const auto changing = bob.start([=, target = target](Node&) {
    for (std::uint8_t value = 0; stop.word() == 0; ++value) {
      change_words(target, value);
      if (value == 0) std::this_thread::yield();
    }
  });
  for (const Extent extent : {Extent{2, 2}, {4, 4}, {8, 8}, {3, 13}, {0, 64}, {0, room - 8}}) {
    for (const std::size_t shift : {0, 3}) {
      const Buffer copy = sink.slice(extent.offset + shift, extent.size);
      const Buffer aligned = source.slice(extent.offset, extent.size);
      sample([&] {
        alice.perform(read_of(copy, target.slice(extent.offset, extent.size)));
        std::ranges::copy(copy.bytes(), aligned.data);
        EXPECT_STREQ(flaw_in(aligned, false), nullptr) << extent.size << " bytes";
      });
    }
  }
  alice.perform(write_of(source.first(8).fill(1), stop));
  changing.get();
}

using IwarpTrickle = Alone;

SCENARIO(IwarpTrickle, KeepsWordsWholeThoughEachByteComesAlone) {
  const Buffer from = memory.slice(kib, 29);
  const Buffer to = memory.slice(3, from.size);
  make_qp();
  const Mirror mirror(qp, {}, [&] {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    EXPECT_STREQ(flaw_in(to), nullptr);
  });
  std::uint8_t value = 0;
  for (const ibv_wr_opcode opcode : transfers) {
    flood(from, ++value);
    if (opcode == IBV_WR_SEND) receive(to);
    post(opcode == IBV_WR_RDMA_READ ? read_of(to, from) : transfer_of(opcode, from, to));
    sent();
    perform(read_of({}, {}));
    EXPECT_EQ(to.bytes(), from.bytes());
  }
}

}  // namespace
}  // namespace suite
