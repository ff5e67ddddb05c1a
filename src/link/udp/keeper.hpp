// The program's side of its keeper: the process that answers for it while it is stopped, and takes
// leave for it when it has died. src/keeper/ has the other side.
#pragma once

#include "link/udp/ledger.hpp"
#include "link/udp/mailbox.hpp"
#include "link/udp/shared_port.hpp"

namespace weft::link::udp {

/// One byte on the line between the two. Its end says that the other has gone. Letters with packets
/// come the other way.
enum class Word : char { reading, dismissed };

/// It needs the control lock, unless it says otherwise.
class Keeper : Pinned {
 public:
  /// `port` must be open before anything is entrusted.
  Keeper(Host& host, const SharedPort& port, Mailbox::Owner& owner);

  /// Starts the keeper if this is the first. Traffic goes on without one.
  void entrust(LedgerBook::Note& note, Ledger::Kind kind, const Ledger::Terms& terms,
               wire::Psn next = {});
  /// The keeper has the port's descriptors, so it must go before they change. Waits briefly for it.
  void dismiss();
  /// Starts another, if one was wanted.
  void resume();

  // These need no lock.
  bool is_running() const { return running_.load(std::memory_order_relaxed); }
  /// The program has read from its socket.
  void note_reading() {
    if (pulse_.load(std::memory_order_acquire)->load(std::memory_order_relaxed) !=
        Ledger::Pulse::reading) [[unlikely]] {
      announce_reading();
    }
  }

 private:
  Status launch();
  void on_line();
  void hang_up();
  [[gnu::noinline]] void announce_reading();

  const SharedPort& port_;
  Mailbox::Owner& owner_;
  std::unique_ptr<LedgerBook> book_;
  std::atomic<Ledger::Pulse> unheard_pulse_{Ledger::Pulse::reading};
  std::atomic<std::atomic<Ledger::Pulse>*> pulse_{&unheard_pulse_};
  std::atomic<bool> running_{false};
  int attempts_left_;
  Instant started_;
  Mutex line_mutex_;  // a leaf; changing the line takes it and the control lock
  Descriptor line_;
  Reactor::Watch watch_;
};

}  // namespace weft::link::udp
