// Builds packets, and sends them in as few system calls as their sizes allow.
#pragma once

#include "base/mapping.hpp"
#include "link/host.hpp"
#include "link/udp/sockets.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {

/// Where packets go. The kernel steers a batch by its first packet, so the peer's process counts.
struct Destination {
  IpAddress source;
  IpAddress address;
  std::uint32_t interface_index;  // 0 leaves it to the routing table
  wire::Slot slot;
  std::uint32_t traffic_class;
  std::uint32_t hop_limit;

  friend bool operator==(const Destination&, const Destination&) = default;
};

/// For one address family.
class Sender : Pinned {
 public:
  Sender(Host& host, SendingSocket socket) : host_(host), socket_(std::move(socket)) {}

  /// Adds the packets of `run` that there is room for, and sends when it has a good amount.
  transport::Sent add(const Destination& to, const wire::Run& run, const Segments& payload);
  /// False if the socket is full and packets are left.
  bool flush() { return count_ == 0 || send_batches(); }
  bool empty() const { return count_ == 0; }
  const Descriptor& socket() const { return socket_.socket; }

  /// Why the kernel last refused a packet for `address`, or 0.
  int refusal_for(const IpAddress& address) const {
    return refused_address_ == address ? refusal_ : 0;
  }

 private:
  /// One datagram for the kernel to split: packets of one size, of which the last may be shorter.
  struct Batch {
    Destination to;
    std::size_t start;
    std::size_t size;
    std::size_t segment_size;
    std::uint16_t segments;
    bool open;
  };
  static constexpr std::size_t most_batches = 32;
  static constexpr std::size_t buffer_size = 72 * 1024;

  Batch* batch_for(const Destination& to, std::size_t size);
  bool send_batches();

  Host& host_;
  SendingSocket socket_;
  LazyArray<std::byte> buffer_{buffer_size};
  std::size_t used_ = 0;
  std::array<Batch, most_batches> batches_{};
  std::size_t sent_ = 0;
  std::size_t count_ = 0;
  IpAddress refused_address_{};
  int refusal_ = 0;
};

}  // namespace weft::link::udp
