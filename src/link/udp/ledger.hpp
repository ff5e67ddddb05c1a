// What a process writes down for its keeper, in memory that they share.
#pragma once

#include <atomic>

#include "base/mapping.hpp"
#include "base/mutex.hpp"
#include "link/udp/sender.hpp"
#include "wire/mad.hpp"

namespace weft::link::udp {

/// The keeper only reads the entries, and trusts none of them.
struct Ledger {
  /// Changes whenever the layout or the keeper's arguments do.
  static constexpr const char* edition = "1";
  static constexpr std::uint32_t capacity = 1U << 17;

  enum class Kind : std::uint8_t { none, queue_pair, connection };

  struct Terms {
    Destination to;
    wire::Qpn own_qp;
    wire::Qpn peer_qp;
    wire::Service service;
    /// Whether the peer retries for ever after an RNR NAK. A connection knows, and a queue pair
    /// only supposes that the peer is like itself.
    std::uint8_t peer_is_patient;
    // Of a connection, the message that ends it:
    wire::CmKind farewell;
    std::uint16_t reason;
    std::uint8_t about;
    std::uint32_t own_id;
    std::uint32_t peer_id;
    std::uint64_t transaction;
    std::uint64_t guid;
  };

  /// How far a queue pair has answered.
  struct alignas(8) Progress {
    wire::Psn next;
    std::uint32_t msn;
  };

  struct Entry {
    std::atomic<Progress> progress;
    std::atomic<std::uint8_t> owes_ack;
    std::atomic<Kind> kind;  // none while the terms change
    Terms terms;
  };

  /// A watched socket costs each sender a wake-up. So the keeper watches it only when the program
  /// has read nothing for a while, and the program rings when it does so again.
  enum class Pulse : std::uint32_t { reading, quiet, watched };

  std::atomic<Pulse> pulse;
  std::atomic<std::uint32_t> used;  // no later entry has ever been
  alignas(64) std::array<Entry, capacity> entries;
};

/// Hands out the entries. It needs no lock.
class LedgerBook : Pinned {
 public:
  /// Owns one entry. An empty one takes every call and does nothing.
  class Note : Pinned {
   public:
    Note() = default;
    ~Note() { clear(); }

    explicit operator bool() const { return entry_ != nullptr; }
    Ledger::Entry* entry() const { return entry_; }
    /// `next` is only for a note that was empty. It stays so if the ledger is full.
    void write(LedgerBook& book, Ledger::Kind kind, const Ledger::Terms& terms,
               wire::Psn next = {});
    void clear();

    /// Takes each response that the queue pair gives, of which `bytes` of payload have gone.
    void advance(const wire::Run& response, std::uint32_t bytes) {
      if (entry_ == nullptr) return;
      const wire::Psn next =
          response.psn + (response.syndrome.is_ack() ? wire::packets_for(bytes, response.mtu) : 0);
      // A repeated READ is answered out of turn.
      if (next - entry_->progress.load(std::memory_order_relaxed).next >= 0)
        entry_->progress.store({next, response.msn}, std::memory_order_relaxed);
    }

   private:
    LedgerBook* book_ = nullptr;
    Ledger::Entry* entry_ = nullptr;
  };

  static Result<std::unique_ptr<LedgerBook>> create();
  const Descriptor& memfd() const { return memfd_; }
  Ledger& ledger() const { return pages_.as<Ledger>(); }

 private:
  Ledger::Entry* take();
  void give_back(Ledger::Entry& entry);

  Descriptor memfd_;
  Mapping pages_;
  Mutex mutex_;  // a leaf, for the rest
  std::uint32_t used_ = 0;
  LazyArray<std::uint32_t> free_{Ledger::capacity};
  std::uint32_t free_count_ = 0;
};

}  // namespace weft::link::udp
