// One engine's link to other hosts: RoCE v2.
#pragma once

#include "link/udp/outlet.hpp"
#include "link/udp/port.hpp"
#include "transport/shared_window.hpp"
#include "verbs/engine_core.hpp"

namespace weft::link::udp {

/// It sends on sockets of its own. There is one socket to read, and whoever reads it hands the
/// other engines their packets. It needs the engine's lock, unless it says otherwise.
class Link final : Pinned {
 public:
  Link(Host& host, verbs::EngineCore& engine, Port& port, transport::Turns& turns);

  /// Takes the engine's lock. Throws std::bad_alloc.
  void prepare_to_read();

  // These need an open port.
  Result<std::shared_ptr<transport::Path>> connect(const Destination& to);
  transport::Sent send_datagram(const Destination& to, const wire::Run& run,
                                const Segments& payload, Task& retry);

  void flush() { outlet_.flush(); }
  /// A poller makes a system call here only while packets have been coming or going. Gives
  /// the number of packets, or `long_look`.
  std::size_t take_in(std::size_t budget, Taker taker) {
    const bool wanted = hot_ || summoned_.load(std::memory_order_relaxed);
    return wanted || outlet_.holds_anything() ? look(budget, taker) : 0;
  }
  /// Takes in what has arrived by now.
  void catch_up();
  void announce(Attention attention);
  /// There is something to take in. It needs no lock.
  void summon();
  /// Takes a packet that someone else has read. It needs no lock.
  void hand_over(const Receiver::Arrival& arrival);

 private:
  class Path;
  /// Packets that another engine has read. It keeps its memory, so a steady stream allocates
  /// nothing.
  struct Mail {
    struct Parcel {
      wire::Envelope envelope;
      std::size_t offset;
      std::size_t size;
      bool paired;
    };
    std::vector<Parcel> parcels;
    std::vector<std::byte> bytes;
  };

  [[gnu::noinline]] std::size_t look(std::size_t budget, Taker taker);
  std::size_t take_in_now(std::size_t budget, Taker taker);
  transport::Sent send(const Destination& to, const wire::Run& run, const Segments& payload,
                       Task& retry);
  void set_hot(bool hot);
  void adjust();

  bool has_arrivals() const {
    return parcels_taken_ < opened_.parcels.size() || (receiver_ && !receiver_->empty());
  }
  Receiver::Arrival next_arrival();
  bool fetch_arrivals(bool patiently);
  /// Null unless the packet is another engine's.
  Link* other_owner(std::span<const std::byte> packet) const;
  std::optional<wire::Run> on_arrival(const Receiver::Arrival& arrival);

  bool hot_ = false;
  std::atomic<bool> summoned_{false};
  Attention attention_ = Attention::asleep;
  std::uint32_t empty_reads_ = 0;
  std::size_t moved_ = 0;  // in bytes, either way, since the last fruitful look
  Host& host_;
  verbs::EngineCore& engine_;
  Port& port_;
  transport::Turns& turns_;
  Outlet outlet_;
  wire::IcrcChecker checker_;
  std::optional<Receiver> receiver_;
  bool shares_arrivals_ = false;  // some in the receiver may have been handed over
  Mail opened_;
  std::size_t parcels_taken_ = 0;

  std::atomic<bool> spins_{false};
  Mutex mail_mutex_;  // a leaf
  Mail mail_;
  std::atomic<bool> has_mail_{false};
};

}  // namespace weft::link::udp
