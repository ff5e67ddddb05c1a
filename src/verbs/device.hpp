// The state that all contexts of a process share. Each device that the program sees is a Port here.
#pragma once

#include <map>
#include <vector>

#include "base/mapping.hpp"
#include "base/task.hpp"
#include "inspect/counters.hpp"
#include "pin/span.hpp"
#include "verbs/domains.hpp"
#include "verbs/keys.hpp"
#include "verbs/port.hpp"
#include "verbs/queue_pair_table.hpp"
#include "verbs/transport.hpp"

namespace weft::verbs {

class Overseer;
class SharedReceiveQueue;

/// Finds objects by a 24-bit number whose high bits are this process's slot.
template <class T>
class NumberTable {
 public:
  NumberTable(wire::Slot slot, std::uint32_t start) : slot_(slot), cursor_(start) {}

  bool full() const { return count_ == wire::qps_per_slot; }

  /// Goes round the table, so that a number is reused as late as possible. Must not be full.
  wire::Qpn add(T& item) {
    do {
      cursor_ = (cursor_ + 1) % wire::qps_per_slot;
    } while (items_[cursor_] != nullptr);
    items_[cursor_] = &item;
    ++count_;
    return wire::Qpn::in(slot_, cursor_);
  }

  void remove(wire::Qpn number) {
    items_[number.index()] = nullptr;
    --count_;
  }

  T* find(wire::Qpn number) const {
    return number == wire::Qpn::in(slot_, number.index()) ? items_[number.index()] : nullptr;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::uint32_t index = 0; index < wire::qps_per_slot; ++index) {
      if (items_[index] != nullptr) visit(*items_[index]);
    }
  }

 private:
  wire::Slot slot_;
  std::uint32_t cursor_;
  std::uint32_t count_ = 0;
  LazyArray<T*> items_{wire::qps_per_slot};
};

/// The control lock guards it. Engines read the keys and the ports, and their own queue pairs.
struct Device : Pinned {
  Device(Backend& backend, Locks& locks, std::vector<Port> ports, wire::Slot slot);

  /// Null unless one has that GID.
  const Port* port_with(const IpAddress& gid) const;
  /// Tells every context of `port` about an event of it.
  void announce(const Port& port, ibv_event_type type);
  inspect::Counters total_counters() const;
  /// Where there are several, what no queue pair took or sent belongs to none of them.
  inspect::Counters counters_of(const Port& port) const;

  Backend& backend;
  Locks& locks;
  std::vector<Port> ports;  // they stay in their places, and change only in a Pause
  const Dialect dialect;
  const bool infiniband;
  /// Whether a packet can come to a queue pair by the address of another port.
  const bool ports_differ;
  const wire::Slot slot;  // the first, by which the connection manager is known
  Random random;
  Engines engines{backend, locks};
  KeyTable keys{random};
  /// Under --check: hears of a key that is used after the program has let go of its pages.
  std::function<void(const Region&, pin::Span bytes)> on_stale_use;
  /// Under --check: messages that hardware drops without a word get an explanation.
  bool explains_drops = false;
  /// Set before any CQ is made, under --check or --worst-case.
  Overseer* overseer = nullptr;
  QueuePairTable queue_pairs{backend, engines, random, slot};

  // The control path's own.
  TaskList agenda;
  inspect::Counters counters;
  std::vector<Context*> contexts;
  std::array<std::size_t, most_devices> device_memory_used{};

  // Changing these needs the first engine's lock too, and that is enough for reading them.
  NumberTable<SharedReceiveQueue> shared_queues{slot, random.next()};
  std::map<Membership, std::vector<QueuePair*>> groups;
};

}  // namespace weft::verbs
