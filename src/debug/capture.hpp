// Turns what the transports send and receive into the frames that a wire would have carried.
#pragma once

#include <unordered_set>
#include <vector>

#include "base/formats/capture_file.hpp"
#include "base/pinned.hpp"
#include "wire/run.hpp"

namespace weft::debug {

class Capture : Pinned {
 public:
  struct TcpSegment {
    enum Flag : std::uint8_t { fin = 1, syn = 2, reset = 4, push = 8, ack = 16 };

    SocketAddress source;
    SocketAddress destination;
    std::uint32_t sequence;
    std::uint32_t acknowledged;
    std::uint8_t flags;
  };

  explicit Capture(CaptureFile file) : file_(std::move(file)) {}

  /// As RoCE v2, whatever the link.
  void add(wire::Route route, const wire::Run& run, const std::byte* payload,
           std::string_view comment = {});
  /// The payload must fit an IP packet.
  void add(const TcpSegment& segment, std::span<const std::byte> payload);
  /// If the file takes no more, says so and gives up.
  void flush();

  /// Says that this process records what `key` stands for.
  void mark(std::uint64_t key);
  void unmark(std::uint64_t key);
  bool is_marked(std::uint64_t key) const;

 private:
  /// Starts a frame, and gives the place for `size` bytes after its IP header.
  std::span<std::byte> begin_frame(const wire::Route& route, std::size_t size,
                                   std::uint8_t protocol);

  CaptureFile file_;
  bool failed_ = false;
  std::vector<std::byte> frame_;
  std::unordered_set<std::uint64_t> marks_;
};

}  // namespace weft::debug
