// The congestion window and the fair queue that all of a process's connections to one host share.
#pragma once

#include <map>
#include <memory>

#include "base/ip_address.hpp"
#include "base/mutex.hpp"
#include "base/task.hpp"
#include "base/timers.hpp"

namespace weft::transport {

class Turns;

/// A connection's place in a shared window. Amounts are in its packets.
class Share : Pinned {
 public:
  /// `on_turn` runs under the lock of the engine that `turns` belongs to.
  Share(Turns& turns, std::uint32_t mtu, std::function<void()> on_turn);

 private:
  friend class SharedWindow;
  friend class Turns;
  struct Place : ListNode {
    explicit Place(Share& share) : share(share) {}
    Share& share;
  };

  Turns& turns_;
  const std::uint32_t weight_;  // of a packet, in bytes
  Task on_turn_;
  Place in_mail_{*this};  // guarded by turns_
  // Guarded by the window:
  Place in_queue_{*this};
  std::uint32_t least_ = 0;
  std::uint32_t most_ = 0;
  std::uint32_t granted_ = 0;  // and not yet claimed
  std::uint32_t held_ = 0;     // apart from that
};

/// It grows and shrinks as TCP's does, and gives turns in the order of asking. It has a lock of its
/// own. Each call needs the lock of the share's engine, and may hand turns to any engine.
class SharedWindow : Pinned {
 public:
  struct Wish {
    std::uint32_t least;
    std::uint32_t most;
    /// Its peer has stopped answering. However many such there are, they get every other turn.
    bool doubtful = false;
  };
  struct Progress {
    std::uint32_t packets;
    std::optional<Duration> round_trip;
    /// What was given up for lost had only been slow.
    bool belies_silence = false;
  };
  enum class Loss { reported, presumed };

  /// After this long without any answer, the host counts as gone. Its queue then holds nobody up,
  /// so that each connection fails when its own retries are spent.
  static constexpr Duration longest_silence = std::chrono::milliseconds{500};
  static constexpr Duration longest_patience = std::chrono::seconds{1};

  /// Gives the packets that may go now, on top of the `held` that it keeps. With 0 it is in the
  /// queue, and must claim() its turn when that is announced.
  std::uint32_t ask(Share& share, std::uint32_t held, Wish wish, const Timers& clock);
  std::uint32_t claim(Share& share);
  /// The share now holds this much, in flight or about to be.
  void hold(Share& share, std::uint32_t held);
  void on_progress(Share& share, std::uint32_t held, Progress progress);
  /// The host has answered, even if it took nothing.
  void on_sign_of_life();
  void on_loss(Loss loss, Instant now);
  /// Takes the share out of the queue, and takes back a turn that it has not claimed.
  void withdraw(Share& share);

  // These need no lock at all.
  /// How long an answer may take before its packet is presumed lost.
  Duration patience() const { return patience_.load(std::memory_order_relaxed); }
  /// The same by the measurements alone, whatever has been presumed lost since.
  Duration usual_patience() const { return usual_patience_.load(std::memory_order_relaxed); }
  bool is_silent(Instant now) const;

 private:
  static constexpr std::uint32_t kibibyte = 1024;
  static constexpr std::uint32_t run_bytes = 60 * kibibyte;  // one segmented datagram
  static constexpr std::uint32_t smallest = 8 * kibibyte;
  static constexpr std::uint32_t largest = 16 * kibibyte * kibibyte;
  /// A peer may hold an ACK for about this long.
  static constexpr Duration shortest_patience = std::chrono::milliseconds{2};

  void set_held(Share& share, std::uint32_t held);
  std::uint32_t turn_for(const Share& share) const;
  void give_turns(const Turns& caller);
  void measure(Duration round_trip);
  void grow(std::uint32_t bytes);

  Mutex mutex_;                               // a leaf, but for those of the Turns
  std::array<List<Share::Place>, 2> queues_;  // by Wish::doubtful
  bool doubtful_next_ = false;

  // In bytes. The first window fits a default socket buffer of 208 KiB.
  std::uint64_t held_ = 0;
  std::uint32_t size_ = 2 * run_bytes;
  std::uint32_t threshold_ = largest;
  std::uint32_t growth_ = 0;
  bool limited_ = false;  // only a window that holds somebody back has proved its size
  struct Sizes {
    std::uint32_t size;
    std::uint32_t threshold;
  };
  std::optional<Sizes> before_silence_;
  Instant last_cut_{};

  Duration round_trip_{};  // smoothed
  Duration shortest_trip_ = Duration::max();
  bool queue_stands_ = false;
  std::atomic<Duration> patience_{shortest_patience};
  std::atomic<Duration> usual_patience_{shortest_patience};
  std::atomic<Instant> unanswered_since_{Instant::max()};
};

/// A process's windows, by destination. It needs the control lock.
class SharedWindows : Pinned {
 public:
  std::shared_ptr<SharedWindow> find(const IpAddress& destination);

 private:
  std::map<IpAddress, std::weak_ptr<SharedWindow>> windows_;
  std::size_t purge_at_ = 1;
};

/// How the turns that windows give reach one engine.
class Turns : Pinned {
 public:
  /// `summon` has collect() called soon. It is called without the engine's lock.
  Turns(SharedWindows& windows, TaskList& agenda, std::function<void()> summon)
      : windows_(windows), agenda_(agenda), summon_(std::move(summon)) {}

  SharedWindows& windows() const { return windows_; }
  /// Puts the turns that other engines have made room for on the agenda. True if there were any.
  bool collect() { return has_mail_ && open_mail(); }

 private:
  friend class SharedWindow;
  void announce(Share& share, const Turns& caller);
  void recall(Share& share);
  bool open_mail();

  SharedWindows& windows_;
  TaskList& agenda_;
  std::function<void()> summon_;
  std::atomic<bool> has_mail_{false};
  List<Share::Place> mail_;
  Mutex mail_mutex_;  // a leaf
};

}  // namespace weft::transport
