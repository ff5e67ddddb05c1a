// Two iWARP endpoints, and streams that move bytes only when a test says so.
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "harness/fake_clock.hpp"
#include "harness/fake_wire.hpp"
#include "harness/node.hpp"
#include "transport/iwarp/endpoint.hpp"

namespace weft::test {

class FakeStream final : public transport::iwarp::Stream {
 public:
  void serve(User& served) override { user = &served; }

  Result<std::size_t> read(std::span<const iovec> pieces) override {
    std::size_t count = 0;
    for (const iovec& piece : pieces) {
      const std::size_t length = std::min(piece.iov_len, input.size() - count);
      std::copy_n(input.data() + count, length, static_cast<std::byte*>(piece.iov_base));
      count += length;
    }
    input.erase(input.begin(), input.begin() + count);
    return count;
  }

  Result<std::size_t> write(std::span<const iovec> pieces) override {
    if (before_write) before_write();
    const std::size_t before = output.size();
    for (const iovec& piece : pieces) {
      const auto* const start = static_cast<const std::byte*>(piece.iov_base);
      output.insert(output.end(), start, start + std::min(piece.iov_len, capacity - output.size()));
    }
    return output.size() - before;
  }

  void await_room() override { turn_due = true; }
  bool defer() override { return false; }
  void close(std::vector<std::byte> last_words) override {
    output.insert(output.end(), last_words.begin(), last_words.end());
    user = nullptr;
  }
  std::uint32_t segment_size() const override { return 1000; }

  void deliver(std::span<const std::byte> bytes) {
    input.insert(input.end(), bytes.begin(), bytes.end());
    while (user != nullptr && !input.empty()) user->on_readable();
  }

  User* user = nullptr;
  Bytes input;
  Bytes output;
  std::size_t capacity = SIZE_MAX;
  bool turn_due = false;
  std::function<void()> before_write;
};

struct IwarpSide final : transport::iwarp::Endpoint::Owner {
  IwarpSide(FakeClock& clock, FakeWire& wire, std::uint8_t number) : node(clock, wire, number) {}

  void start(const IwarpSide& peer, const transport::iwarp::Terms& terms) {
    static transport::iwarp::Workspace workspace;
    node.create_queue_pair(IBV_QPT_RC);
    node.aim_at(peer.node);
    auto owned = std::make_unique<FakeStream>();
    stream = owned.get();
    auto endpoint = std::make_unique<transport::iwarp::Endpoint>(node.qp(), std::move(owned), terms,
                                                                 workspace, *this);
    transport::iwarp::Endpoint& started = *endpoint;
    node.qp().take_connection(std::move(endpoint), {}, terms.depths.outbound, terms.depths.inbound);
    if (terms.initiator) started.stop_waiting();
  }
  void on_first_frame() override {}
  void on_closed() override {}

  /// Hands the peer up to `most` bytes. False if nothing happened.
  bool pass_to(IwarpSide& peer, std::size_t most = SIZE_MAX) const {
    Bytes& output = stream->output;
    const Bytes bytes(output.begin(), output.begin() + std::min(most, output.size()));
    output.erase(output.begin(), output.begin() + bytes.size());
    peer.stream->deliver(bytes);
    if (!std::exchange(stream->turn_due, false) || stream->user == nullptr) return !bytes.empty();
    stream->user->on_turn_to_write();
    return true;
  }

  Node node;
  FakeStream* stream = nullptr;
};

/// Alice is the initiator.
struct IwarpPair : testing::Test {
  using Opening = transport::iwarp::Terms::Opening;

  void connect(bool crc = true, Opening opening = Opening::none) {
    alice.start(bob, {.initiator = true, .crc = crc, .opening = opening, .depths = {2, 2}});
    bob.start(alice, {.crc = crc, .opening = opening, .depths = {2, 2}});
  }
  void settle(std::size_t step = SIZE_MAX) {
    for (bool moved = true; moved;) {
      moved = alice.pass_to(bob, step);
      moved = bob.pass_to(alice, step) || moved;
    }
  }

  FakeClock clock;
  FakeWire unused_wire;
  IwarpSide alice{clock, unused_wire, 1};
  IwarpSide bob{clock, unused_wire, 2};
};

}  // namespace weft::test
