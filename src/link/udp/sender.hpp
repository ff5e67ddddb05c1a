// Builds packets, and sends them in as few system calls as their sizes allow.
#pragma once

#include "base/mapping.hpp"
#include "link/host.hpp"
#include "link/udp/transmitter.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {

/// For one address family.
class Sender : Pinned {
 public:
  Sender(Host& host, SendingSocket socket)
      : host_(host), transmitter_(std::move(socket), wire::roce_port) {}

  /// Adds the packets of `run` that there is room for, and sends when it has a good amount.
  [[gnu::flatten]] transport::Sent add(const Destination& to, const wire::Run& run,
                                       const Segments& payload);
  /// False if the socket is full and packets are left.
  bool flush() { return count_ == 0 || send_batches(); }
  bool empty() const { return count_ == 0; }
  const Descriptor& socket() const { return transmitter_.socket().socket; }

  /// Why the kernel last refused a packet for `address`, or 0.
  int refusal_for(const IpAddress& address) const {
    return refused_address_ == address ? refusal_ : 0;
  }

 private:
  static constexpr std::size_t buffer_size = 72 * 1024;

  class Cursor;

  transport::Sent::Outcome add_packet(const Destination& to, const wire::Run& packet,
                                      Cursor& source);
  Batch* batch_for(const Destination& to, std::size_t size);
  [[gnu::noinline]] bool send_batches();

  Host& host_;
  Transmitter transmitter_;
  LazyArray<std::byte> buffer_{buffer_size};
  std::size_t used_ = 0;
  std::array<Batch, Transmitter::most_batches> batches_{};
  std::size_t sent_ = 0;
  std::size_t count_ = 0;
  IpAddress refused_address_{};
  int refusal_ = 0;
};

}  // namespace weft::link::udp
