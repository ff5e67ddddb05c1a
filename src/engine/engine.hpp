// An engine with its transports, its links and its timers.
#pragma once

#include "engine/anticipation.hpp"
#include "engine/duty.hpp"
#include "engine/poller_watch.hpp"
#include "link/local/link.hpp"
#include "link/tcp/link.hpp"
#include "link/udp/link.hpp"
#include "transport/ib/dispatcher.hpp"

namespace weft::engine {

class Engine;

/// What the engines of a process have in common.
struct Commons {
  /// Chooses the link for each peer. It needs the engine's lock, and to connect, the control lock.
  class Router {
   public:
    virtual Result<std::shared_ptr<transport::Path>> connect(Engine& engine,
                                                             const wire::Route& route,
                                                             wire::Qpn own, wire::Qpn peer) = 0;
    virtual transport::Sent send_datagram(Engine& engine, const wire::Route& route,
                                          const wire::Run& run, const Segments& payload,
                                          Task& retry) = 0;

   protected:
    ~Router() = default;
  };

  const link::Host& control;
  verbs::Device& device;
  link::local::Switchboard& switchboard;
  link::udp::Port& port;
  link::tcp::Farewells& farewells;
  Router& router;
  transport::Courier& courier;

  transport::SharedWindows windows{};
  std::array<std::atomic<Engine*>, most_engines> engines{};
  /// A bit for each leader whose own threads do not poll.
  alignas(128) std::atomic<std::uint32_t> unattended{0};
};

/// Polls and the progress thread deal with a group's leader, which acts for all its members.
class alignas(128) Engine final : public verbs::EngineCore, transport::Network {
 public:
  Engine(std::uint32_t index, Mutex& mutex, Commons& commons);

  static Engine& of(verbs::EngineCore& core) { return static_cast<Engine&>(core); }
  transport::ib::Dispatcher& dispatcher() { return dispatcher_; }
  link::Host& host() { return host_; }
  link::local::Link& local() { return local_; }
  link::udp::Link& udp() { return udp_; }
  link::tcp::Link& tcp() { return tcp_; }

  // For the program's polls, in polling.cpp.
  /// Takes in packets for `wanted` more completions. True if the thread has polled in vain for so
  /// long that it should yield its core, after releasing the lock.
  bool poll(std::size_t wanted) {
    if (count(polls_) % polls_between_checks == 1) [[unlikely]] {
      keep_up();
    }
    if (const std::size_t packets = take_in(wanted, link::Taker::program)) {
      // Few such polls fit into a tick, and yet the program is at it all the time.
      if (packets >= link::long_look) count(polls_, polls_between_checks);
      if (anticipation_.is_on()) [[unlikely]] {
        await_answer();
      }
      note_busy();
      return false;
    }
    return ++vain_polls % vain_polls_between_helping == 0 && on_vain_polls();
  }
  /// The same for a thread that will sleep soon, and so is not to be relied on.
  void take_in_for_sleeper() { take_in(1, link::Taker::program); }
  /// A poll has found completions.
  static void note_busy() { vain_polls = 0; }
  /// A poll did not get the lock. Another poller is taking in packets too, so it need not wait,
  /// except for the progress thread, and now and then in case the holder needs the core.
  bool should_wait_for_lock() {
    return count(polls_) % polls_between_checks == 0 || announced() == link::Attention::serving;
  }

  // For the progress thread, without the lock.
  /// Looks at the engine if that is due. Returns when to come again.
  Instant attend(Instant now);
  Instant next_timer() const { return timers_.due(); }
  bool is_left_to_program() const { return announced() == link::Attention::polling; }
  std::uint32_t polls() const { return polls_.load(std::memory_order_relaxed); }
  /// Makes the next attend() look.
  void note_call() { called_ = true; }
  bool is_called() const { return called_; }

  void catch_up() override;
  void revoke(std::uint32_t key) override { local_.revoke(key); }
  void expect_sleep() override;
  void on_merged() override { call(); }

 private:
  static constexpr std::uint32_t polls_between_checks = 64;
  static constexpr std::uint32_t vain_polls_between_helping = 8;
  static constexpr std::size_t packets_of_a_stream = 4;
  /// By thread, since one that is busy on another engine is not idle.
  [[gnu::tls_model("initial-exec")]] static constinit inline thread_local std::uint32_t vain_polls =
      0;

  // Not an atomic increment: a count lost between two pollers does no harm.
  static std::uint32_t count(std::atomic<std::uint32_t>& counter, std::uint32_t weight = 1) {
    const std::uint32_t sum = counter.load(std::memory_order_relaxed) + weight;
    counter.store(sum, std::memory_order_relaxed);
    return sum;
  }
  template <class Visitor>
  void for_each(Visitor visit) {
    for_each_member([&](EngineCore& member) { visit(of(member)); });
  }
  std::size_t take_in(std::size_t budget, link::Taker taker) {
    std::size_t packets = 0;
    for_each([&](Engine& member) { packets += member.take_in_own(budget, taker); });
    return packets;
  }
  std::size_t take_in_own(std::size_t budget, link::Taker taker) {
    const std::size_t packets = local_.take_in(budget, taker);
    // A local packet does not wait for the network's system call, but nor can it starve it.
    constexpr std::uint32_t fair_turn = 8;
    if (packets != 0 && ++local_turns_ % fair_turn != 0) return packets;
    return packets + udp_.take_in(budget, taker) + tcp_.take_in(taker);
  }
  [[gnu::noinline]] void keep_up();
  [[gnu::noinline]] bool on_vain_polls();
  void help_another();
  [[gnu::noinline]] void await_answer();
  Anticipation::Traffic traffic();

  link::Attention announced() const { return announced_.load(std::memory_order_relaxed); }
  void announce(link::Attention on_this_host, link::Attention on_the_network);
  void call();
  void set_unattended(bool unattended);
  void observe(Instant now);
  std::size_t follow_stream(Instant start, link::Taker taker);
  void serve(Instant now, bool called);

  Result<std::shared_ptr<transport::Path>> connect(const wire::Route& route, wire::Qpn own,
                                                   wire::Qpn peer) override {
    return commons_.router.connect(*this, route, own, peer);
  }
  transport::Sent send_datagram(const wire::Route& route, const wire::Run& run,
                                const Segments& payload, Task& retry) override {
    return commons_.router.send_datagram(*this, route, run, payload, retry);
  }
  transport::Courier* courier() override { return &commons_.courier; }

  std::atomic<std::uint32_t> polls_{0};
  std::atomic<std::uint32_t> borrowed_polls_{0};
  std::uint32_t local_turns_ = 0;
  std::uint32_t last_helped_ = 0;
  Anticipation anticipation_;
  Commons& commons_;
  WakingTimers timers_;
  transport::Turns turns_;
  transport::ib::Dispatcher dispatcher_;
  transport::ib::ShortPath short_path_;
  link::Host host_;
  link::local::Link local_;
  link::udp::Link udp_;
  link::tcp::Link tcp_;

  // Shared with the progress thread.
  alignas(128) std::atomic<link::Attention> announced_{link::Attention::asleep};
  std::atomic<bool> called_{false};
  /// The count of polls when a CQ was armed, above a bit that says that one was.
  std::atomic<std::uint64_t> armed_at_{0};
  PollerWatch poller_;
  Duty duty_;  // the progress thread's own
  std::uint32_t polls_at_last_look_ = 0;
};

}  // namespace weft::engine
