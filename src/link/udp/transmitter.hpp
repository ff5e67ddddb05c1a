// Hands datagrams to the kernel, with as little description as it needs.
#pragma once

#include <span>

#include "link/udp/sockets.hpp"
#include "wire/numbers.hpp"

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

/// One datagram for the kernel to split: packets of one size, of which the last may be shorter.
struct Batch {
  Destination to;
  std::byte* bytes;
  std::size_t size;
  std::uint16_t segment_size;
  std::uint16_t segments;
  bool open;
};

/// Control messages cost a twentieth of a short packet's whole way. So what a run of datagrams
/// have in common becomes the socket's own setting, and one that needs no more goes by `sendto`.
class Transmitter {
 public:
  static constexpr std::size_t most_batches = 32;

  Transmitter(SendingSocket socket, std::uint16_t to_port)
      : socket_(std::move(socket)), to_port_(to_port) {}
  const SendingSocket& socket() const { return socket_; }

  /// Gives how many were sent, or the error of the first.
  Result<std::size_t> send(std::span<const Batch> batches);

 private:
  /// 0 is the kernel's default.
  struct Settings {
    std::uint32_t service = 0;
    std::uint32_t hop_limit = 0;
    std::uint16_t segment_size = 0;

    friend bool operator==(const Settings&, const Settings&) = default;
  };
  class Message;

  static Settings settings_for(const Batch& batch);
  bool has_usual_source(const Destination& to) const;
  void adopt(const Settings& wanted);
  long send_plainly(const Batch& batch) const;
  long send_described(std::span<const Batch> batches);

  SendingSocket socket_;
  std::uint16_t to_port_;
  Settings settings_;
  Settings latest_;
  std::uint32_t streak_ = 0;  // of lone datagrams that wanted the latest
};

}  // namespace weft::link::udp
