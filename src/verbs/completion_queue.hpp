// Completion queues and their channels.
#pragma once

#include <atomic>
#include <memory>

#include "base/backoff.hpp"
#include "base/mapping.hpp"
#include "verbs/device.hpp"

namespace weft::verbs {

/// A work queue's occupied entries. As on hardware, an entry stays occupied until a completion
/// that covers it is polled.
struct Occupancy {
  std::uint32_t used = 0;
};

struct Completion {
  ibv_wc wc;
  std::uint64_t timestamp;  // nanoseconds of CLOCK_MONOTONIC, if the queue keeps them
  Occupancy* queue;
  std::uint32_t covers;
  /// Whether arming the queue now would raise an event for it.
  enum class News : std::uint8_t { plain, solicited, announced } news;
};

/// A completion is read just after it is written. A plain copy would use wide loads, which stall
/// until the narrow stores behind them have reached the cache.
inline void copy_fields(ibv_wc& to, const ibv_wc& from) {
  to.wr_id = from.wr_id;
  to.status = from.status;
  to.opcode = from.opcode;
  to.vendor_err = 0;
  to.byte_len = from.byte_len;
  to.imm_data = from.imm_data;
  to.qp_num = from.qp_num;
  to.src_qp = from.src_qp;
  to.wc_flags = from.wc_flags;
  to.pkey_index = 0;
  to.slid = from.slid;
  to.sl = from.sl;
  to.dlid_path_bits = 0;
}

class CompletionQueue;

/// The debug room's part in what happens to queues, in whichever thread that is.
class Overseer {
 public:
  /// A message is about to fill the receive with that wr_id.
  virtual void on_claimed(const Occupancy& queue, std::uint64_t id) = 0;
  virtual void on_completed(const Completion& completion) = 0;
  /// Whether arming may raise an event for a completion that was there before, as only mlx5 does.
  virtual bool may_announce_old(CompletionQueue& cq) = 0;
  /// If true, it calls announce() later.
  virtual bool defers_event(CompletionQueue& cq) = 0;
  /// A READ has come. If true, it runs `answer` later.
  virtual bool defers_answer(Task& answer) = 0;

 protected:
  ~Overseer() = default;
};

class CompletionChannel : public Object {
 public:
  CompletionChannel(Context& context, EventTokens tokens)
      : Object(context), events_(std::move(tokens), context.device().locks.events) {}

  EventQueue<CompletionQueue*>& events() { return events_; }

  /// Null once that is on its way out.
  std::atomic<CompletionQueue*> last_armed{nullptr};
  /// Of spinning for an event before sleeping. Under the lock of the events.
  Backoff lingering{64};

 private:
  EventQueue<CompletionQueue*> events_;
};

class CompletionQueue : public Object {
 public:
  struct Options {
    std::int64_t entries;
    std::int64_t vector;
    CompletionChannel* channel;
    Domain* parent = nullptr;
    bool timestamps = false;
  };

  static Result<std::unique_ptr<CompletionQueue>> create(Context& context, const Options& options);
  CompletionQueue(Context& context, const Options& options);

  Member& member() { return member_; }
  EngineCore* guardian() const override { return &member_.engine(); }

  std::uint32_t capacity() const { return capacity_; }
  Status resize(std::int64_t entries);
  /// Undoes the rounding. They must hold what is there.
  void restrict_to(std::uint32_t entries) { capacity_ = entries; }
  /// As on mlx5, an unpolled completion that came after the last event raises the next at once.
  void arm(bool solicited_only);
  void withdraw_events() override;
  /// Queues its event.
  void announce() { channel_->events().push(this); }
  CompletionChannel* channel() const { return channel_.get(); }
  Overseer* overseer() const { return overseer_; }
  enum class Armed : std::uint8_t { no, for_solicited, for_any };
  Armed armed() const { return armed_; }
  /// From 0 to below size().
  const Completion& from_oldest(std::uint32_t place) const {
    return from_newest(size() - 1 - place);
  }

  std::uint32_t size() const { return size_.load(std::memory_order_relaxed); }
  /// Needs no lock.
  bool has_news() const { return size() != 0 || overrun(); }
  bool overrun() const { return overrun_.load(std::memory_order_relaxed); }

  /// While it lasts, completions go straight into a poll's array, until that is full.
  class Bypass : weft::Pinned {
   public:
    /// `count` is set at the end, be that by an exception.
    Bypass(CompletionQueue& cq, ibv_wc* places, std::uint32_t room, std::uint32_t& count)
        : cq_(cq), room_(room), count_(count) {
      cq.next_place_ = places;
      cq.room_ = room;
    }
    ~Bypass() { count_ = room_ - std::exchange(cq_.room_, 0); }

   private:
    CompletionQueue& cq_;
    std::uint32_t room_;
    std::uint32_t& count_;
  };
  bool may_be_bypassed() const { return !has_news() && armed_ == Armed::no; }

  /// False if the queue has overrun, now or earlier.
  bool push(const ibv_wc& wc, Occupancy& queue, std::uint32_t covers, bool solicited) {
    if (room_ != 0) {
      --room_;
      queue.used -= covers;
      copy_fields(*next_place_++, wc);
      return true;
    }
    const std::uint32_t count = size();
    if (count == capacity_ || overrun()) [[unlikely]] {
      on_overrun();
      return false;
    }
    Completion& entry = entries_[(oldest_ + count) & mask_];
    copy_fields(entry.wc, wc);
    entry.timestamp = timestamps_ ? clock_now() : 0;
    entry.queue = &queue;
    entry.covers = covers;
    entry.news = solicited ? Completion::News::solicited : Completion::News::plain;
    size_.store(count + 1, std::memory_order_relaxed);
    if (overseer_ != nullptr) [[unlikely]] {
      overseer_->on_completed(entry);
    }
    if (armed_ != Armed::no) [[unlikely]] {
      notify(solicited || wc.status != IBV_WC_SUCCESS);
    }
    return true;
  }

  /// Whether one of the newest completions is a message that `qp` has received.
  bool holds_message_for(wire::Qpn qp) const;

  /// The queue must not be empty. The result is valid until the next push.
  const Completion& pop() {
    const Completion& completion = entries_[oldest_];
    completion.queue->used -= completion.covers;
    const std::uint32_t count = size() - 1;
    size_.store(count, std::memory_order_relaxed);
    // Starting over keeps a large, lightly used queue within a few cache lines.
    oldest_ = count == 0 ? 0 : (oldest_ + 1) & mask_;
    return completion;
  }

  /// Removes the completions for which `doomed` is true, freeing their work queue entries.
  template <class Doomed>
  void purge(Doomed doomed) {
    std::uint32_t kept = 0;
    for (std::uint32_t index = 0; index < size(); ++index) {
      const Completion completion = entries_[(oldest_ + index) & mask_];
      if (doomed(completion)) {
        completion.queue->used -= completion.covers;
      } else {
        entries_[(oldest_ + kept++) & mask_] = completion;
      }
    }
    size_.store(kept, std::memory_order_relaxed);
  }

  /// The clock behind timestamps.
  [[gnu::noinline]] static std::uint64_t clock_now();

 private:
  Completion& from_newest(std::uint32_t age) const {
    return entries_[(oldest_ + size() - 1 - age) & mask_];
  }
  [[gnu::noinline]] void notify(bool solicited);
  [[gnu::cold, gnu::noinline]] void on_overrun();

  // Aligned, so that the CQs of two threads share no cache line.
  alignas(128) Member member_;
  std::atomic<std::uint32_t> size_{0};
  std::atomic<bool> overrun_{false};
  Armed armed_ = Armed::no;
  bool timestamps_;
  ibv_wc* next_place_ = nullptr;
  std::uint32_t room_ = 0;
  std::uint32_t oldest_ = 0;
  std::uint32_t capacity_;
  std::uint32_t mask_;
  LazyArray<Completion> entries_;
  Overseer* overseer_ = device().overseer;
  Use<CompletionChannel> channel_;
  Use<Domain> parent_;
};

}  // namespace weft::verbs
