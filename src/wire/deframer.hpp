// Cuts an iWARP byte stream into frames. It resumes at any byte, and keeps at most 20 of them.
#pragma once

#include <span>

#include "wire/ddp.hpp"

namespace weft::wire {

class Deframer {
 public:
  enum class Damage { runt, bad_crc };

  /// For each frame: begin, then place for its payload in order, then end. A frame's last bytes
  /// are placed in one piece, and only once its CRC is known to be right.
  class Sink {
   public:
    virtual void begin(const DdpHeader& header) = 0;
    virtual void place(std::uint32_t offset, std::span<const std::byte> bytes) = 0;
    /// False to stop the stream.
    virtual bool end() = 0;
    /// Stops the stream.
    virtual void damaged(Damage damage) = 0;

   protected:
    ~Sink() = default;
  };

  Deframer(Sink& sink, bool crc) : sink_(sink), checks_crc_(crc) {}

  /// False once the stream has stopped; it must not be fed again.
  bool feed(std::span<const std::byte> bytes);
  bool between_frames() const { return part_ == Part::header && held_ == 0; }

 private:
  enum class Part { header, body, tail };
  static constexpr std::uint32_t held_back = 8;

  std::uint32_t body_size() const { return header_.length - std::min(header_.length, held_back); }
  bool take_whole(const DdpHeader& header, const std::byte* frame);
  bool take_header(std::span<const std::byte>& bytes);
  void take_body(std::span<const std::byte>& bytes);
  void advance(std::uint32_t count);
  bool take_tail(std::span<const std::byte>& bytes);
  bool collect(std::span<const std::byte>& bytes, std::uint32_t wanted);
  bool stop(Damage damage);

  Sink& sink_;
  bool checks_crc_;
  Part part_ = Part::header;
  DdpHeader header_;
  std::uint32_t placed_ = 0;
  std::uint32_t crc_ = 0;
  std::uint32_t held_ = 0;
  std::array<std::byte, DdpHeader::untagged_size> buffer_{};
};

}  // namespace weft::wire
