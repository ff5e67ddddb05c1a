#pragma once

#include <deque>
#include <map>

#include "rsocket/datagram_port.hpp"
#include "rsocket/socket.hpp"

namespace weft::rs {

/// SOCK_DGRAM. A UDP socket holds the port and carries the first datagrams to each peer. Their
/// headers and the answers introduce the two UD queue pairs, which carry the rest. Whatever UD
/// cannot carry stays on UDP.
class DatagramSocket final : public Socket {
 public:
  DatagramSocket(Service& service, int family) : Socket(service, family) {}
  Status open();

  Status bind(const Address& address) override;
  Status connect(const Address& address) override;
  Result<std::size_t> send(Cursor from, int flags, const std::optional<Address>& to) override;
  Result<Received> receive(Cursor into, int flags) override;
  Status shutdown(bool reading, bool writing) override;
  void close() override;
  Result<Address> local_address() override;
  void on_readable() override;
  bool take_leave() override;

 private:
  struct Peer {
    std::uint32_t qpn = 0;
    std::optional<DatagramPort::Route> route;
    Instant next_reminder;
  };
  struct Datagram {
    Address source;
    std::vector<std::byte> data;
  };

  static constexpr Events all_sent = 1U << 16;

  Completions* completions() override { return port_ ? &port_->completions() : nullptr; }
  void progress() override;
  Events readiness() override;
  std::size_t input() override { return inbox_.size(); }
  Status apply_option(int level, int name, std::span<const std::byte> value) override;
  Result<std::size_t> report_option(int level, int name, std::span<std::byte> into) override;

  Status activate(const Address& local);
  std::uint32_t number_to_tell(const Address& peer) const;
  Address bound_address() const;
  Status send_by_port(Cursor& from, const Address& to, Peer& peer);
  Status send_by_udp(std::span<const iovec> parts, const Address& to, bool has_data);
  void on_udp(const Address& source, Bytes datagram);
  bool meet(const Address& address, std::uint32_t qpn);
  void enqueue(const Address& source, Bytes data);

  HiddenFile udp_;
  std::unique_ptr<DatagramPort> port_;  // iWARP has none
  std::map<Address, Peer> peers_;
  std::deque<Datagram> inbox_;
  std::size_t inbox_cost_ = 0;
  bool input_shut_ = false;
  bool output_shut_ = false;
};

}  // namespace weft::rs
