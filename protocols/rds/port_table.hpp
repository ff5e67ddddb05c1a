// The ports of a host: their unread messages, their buffers' accounts, and which are congested.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>

#include "protocols/rds/message.hpp"
#include "weft/rds/rds.hpp"

namespace weft::rds {

class PortTable {
 public:
  /// What one host may still deliver to a port once that is congested. Congestion is only advice,
  /// and this is far above what a host that takes it has queued.
  static constexpr std::size_t overrun_limit = 16 << 20;

  struct Entry {
    SocketOptions options;
    std::size_t unacknowledged = 0;
    std::size_t unread = 0;
    std::deque<Datagram> inbox;
    std::map<std::string, std::size_t> overrun_by_host;
  };

  explicit PortTable(std::function<void()> on_congestion_change)
      : on_congestion_change_(std::move(on_congestion_change)) {}

  Result<Port> bind(Port port, SocketOptions options);
  void unbind(Port port);
  /// These two are for ports that are bound.
  Entry& at(Port port) { return entries_.find(port)->second; }
  std::optional<Datagram> take(Port port);

  Status deliver(Port port, Datagram&& datagram);
  const CongestionMap& congestion() const { return congestion_; }

 private:
  Result<Port> find_free_port() const;
  void relieve(Port port);

  std::function<void()> on_congestion_change_;
  std::unordered_map<Port, Entry> entries_;
  CongestionMap congestion_;
};

}  // namespace weft::rds
