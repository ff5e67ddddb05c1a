// Bob scribbles over all that he shares with Alice while the two exchange traffic. Anything may
// become of that traffic. But neither may crash or hang, no byte outside their regions may change
// or be sent, and Alice's other connection must not notice.

#include <thread>

#include "harness/pair.hpp"
#include "holdings.hpp"
#include "noise.hpp"

namespace suite {
namespace {

constexpr std::array qp_types{IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};
constexpr std::size_t region_size = 256 * kib;
constexpr std::size_t moat_size = 512 * kib + 72;
constexpr std::uint8_t secret_byte = 0xA5;

UNWATCHED void paint_with(const Buffer& buffer, std::uint8_t byte) {
  __builtin_memset(buffer.data, byte, buffer.size);
}

struct Gates {
  std::array<Address, qp_types.size()> addresses;
  Buffer writable, readable;
};

/// Two regions, with secrets on both sides of each.
class Castle : public Node {
 public:
  explicit Castle(unsigned seed) : dice_(seed) {
    paint_with(grounds_, secret_byte);
    own_.writable = grounds_.slice(moat_size, region_size);
    own_.readable = grounds_.slice(2 * moat_size + region_size, region_size);
    paint_with(own_.writable, Noise::writable_byte);
    paint_with(own_.readable, Noise::readable_byte);
    untouched_ = digest_of_the_rest();
    own_.writable = enroll(own_.writable);
    own_.readable = enroll(own_.readable, IBV_ACCESS_REMOTE_READ);
    for (std::size_t i = 0; i < qps_.size(); ++i) {
      own_.addresses[i] = make_qp(options_for(qp_types[i]));
      qps_[i] = qp;
    }
  }

  Gates gates() const { return own_; }

  void connect(const Gates& peer) {
    peer_ = peer;
    ah_ = make_ah(peer.addresses.back());
    for (std::size_t i = 0; i < qps_.size(); ++i) {
      qp = qps_[i];
      bring_up(peer.addresses[i], options_for(qp_types[i]));
      for (int count = 0; count < 64; ++count) receive(own_.writable);
    }
  }

  /// Makes the adapter take every short cut that it has.
  void warm_up() {
    for (const std::size_t i : {0, 1, 0, 1}) {
      qp = qps_[i];
      perform(write_of(own_.readable.first(8), peer_.writable));
      perform(read_of(own_.writable.first(40 * kib), peer_.readable));
    }
  }

  /// Posts valid requests, and does not care what becomes of them.
  void churn(unsigned count) {
    for (unsigned i = 0; i < count; ++i) {
      ibv_qp* const target = qps_[dice_.below(qps_.size())];
      const int error = try_post(target, any_work(target->qp_type));
      EXPECT_TRUE(error == 0 || error == ENOMEM) << error;
      if (dice_.one_in(2)) poll();
    }
  }

  void poll() {
    std::array<ibv_wc, 16> completions{};
    for (ibv_cq* const cq : {send_cq, recv_cq})
      EXPECT_GE(ibv_poll_cq(cq, completions.size(), completions.data()), 0);
    sched_yield();
  }

  void expect_intact() {
    for (ibv_qp* const each : qps_) destroy(each);
    EXPECT_EQ(digest_of_the_rest(), untouched_) << "Memory that no key lets be written has changed";
    const std::vector<std::uint8_t> landed = own_.writable.bytes();
    const std::string secret(8, static_cast<char>(secret_byte));
    EXPECT_EQ(memmem(landed.data(), landed.size(), secret.data(), secret.size()), nullptr)
        << "Bytes from outside the peer's regions have arrived";
  }

 private:
  static QpOptions options_for(ibv_qp_type type) { return {.type = type, .timeout = 8}; }

  std::uint64_t digest_of_the_rest() const {
    return grounds_.first(moat_size).digest() ^ grounds_.after(moat_size + region_size).digest();
  }

  /// Often at an end of the region, where a small change takes it outside.
  Buffer part_of(const Buffer& region, std::size_t size) {
    const std::size_t room = region.size - size;
    return region.slice(dice_.one_of<std::size_t>({0, room, dice_.below(room + 1)}) & ~7UL, size);
  }

  Work any_work(ibv_qp_type type) {
    const std::size_t size = dice_.size_up_to(type == IBV_QPT_UD ? mtu() : region_size);
    const Buffer source = part_of(own_.readable, size);
    if (type == IBV_QPT_UD) return send_of(source).to(ah_, peer_.addresses.back().qpn);
    switch (dice_.below(type == IBV_QPT_UC ? 3 : 6)) {
      case 0:
        return send_of(source);
      case 1:
        return write_of(source, part_of(peer_.writable, size));
      case 2:
        return write_of(source, part_of(peer_.writable, size)).immediate(1);
      case 3:
        return fetch_add(part_of(own_.writable, 8), part_of(peer_.writable, 8), 1);
      default:
        return read_of(part_of(own_.writable, size), part_of(peer_.readable, size));
    }
  }

  Dice dice_;
  Buffer grounds_ = map(3 * moat_size + 2 * region_size);
  std::uint64_t untouched_ = 0;
  Gates own_{}, peer_{};
  std::array<ibv_qp*, qp_types.size()> qps_{};
  ibv_ah* ah_ = nullptr;
};

struct Resident {
  std::optional<Node> bystander;  ///< Alice's, connected to Carol
  std::optional<Castle> castle;
  std::optional<Noise> noise;
};

class Siege {
 public:
  explicit Siege(unsigned seed) : dice_(seed) {
    const Address carols = carol_.make_qp();
    carol_.bring_up(alice_([=](Resident& self) {
      const Address own = self.bystander.emplace().make_qp();
      self.bystander->bring_up(carols);
      return own;
    }));
  }

  /// Bob opens the device afresh, because his rings do not recover.
  void play_episode() {
    const unsigned seed = dice_.roll();
    const Gates alices = alice_([=](Resident& self) { return self.castle.emplace(seed).gates(); });
    const Gates bobs = bob_([=](Resident& self) { return self.castle.emplace(~seed).gates(); });
    alice_([=](Resident& self) { self.castle->connect(bobs); });
    bob_([=](Resident& self) { self.castle->connect(alices); });
    alice_([](Resident& self) { self.castle->warm_up(); });
    bob_([=](Resident& self) {
      self.castle->warm_up();
      self.noise.emplace(seed);
    });
    (this->*dice_.one_of({&Siege::in_turns, &Siege::in_flight, &Siege::all_at_once}))();
    for (Peer<Resident>* const resident : {&alice_, &bob_})
      (*resident)([](Resident& self) { self.castle->expect_intact(); });
    bob_([](Resident& self) { self.castle.reset(); });
    alice_([](Resident& self) { self.castle.reset(); });
  }

  void expect_alice_unharmed() {
    const Buffer target = carol_.buffer(region_size);
    alice_([=](Resident& self) {
      self.bystander->perform(write_of(self.bystander->buffer(target.size, 0).fill(1), target));
    });
    EXPECT_TRUE(carol_.holds(target, 1));
    carol_.kill();
    alice_([](Resident&) { descriptors_at_rest(); });
  }

 private:
  static void churn(Resident& self) { self.castle->churn(4); }

  /// Each side works while the other sleeps, and so by its leases.
  void in_turns() {
    for (int turn = 0; turn < 12; ++turn) {
      bob_([dense = dice_.one_in(12)](Resident& self) {
        dense ? self.noise->dense() : self.noise->sparse();
        churn(self);
      });
      alice_([](Resident& self) { churn(self); });
    }
  }

  /// Bob's requests and responses are changed before Alice can have read them.
  void in_flight() {
    for (int turn = 0; turn < 4; ++turn) {
      bob_([](Resident& self) { self.noise->look(); });
      bob_.stop();
      alice_([](Resident& self) { churn(self); });
      alice_.stop();
      bob_.resume();
      bob_([](Resident& self) {
        churn(self);
        self.noise->recent();
      });
      alice_.resume();
      alice_([](Resident& self) { self.castle->poll(); });
    }
  }

  /// Words change while they are being read.
  void all_at_once() {
    const auto alices_part = alice_.start([](Resident& self) { self.castle->churn(50); });
    bob_([dense = dice_.one_in(3)](Resident& self) {
      const std::jthread scribbler([&](const std::stop_token& token) {
        do {
          dense ? self.noise->dense() : self.noise->sparse();
          sched_yield();
        } while (!token.stop_requested());
      });
      self.castle->churn(50);
    });
    alices_part.get();
  }

  Dice dice_;
  Peer<Resident> alice_, bob_;
  RemoteNode carol_;
};

TEST(ScribblerOnOneHost, ReachesNothingOutsideTheRegions) {
  play_seeds(is_sanitized ? 1 : 3, 200, [](unsigned seed) {
    Siege siege(seed);
    for (int episode = 0; episode < 10; ++episode) {
      SCOPED_TRACE(testing::Message() << "episode " << episode);
      siege.play_episode();
    }
    siege.expect_alice_unharmed();
  });
}

}  // namespace
}  // namespace suite
