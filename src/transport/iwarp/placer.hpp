// The way in: checks each frame, puts its payload in place, and acts on whole messages.
#pragma once

#include "base/text.hpp"
#include "transport/iwarp/sender.hpp"
#include "transport/seam.hpp"
#include "wire/deframer.hpp"

namespace weft::transport::iwarp {

/// A fault takes effect at the end of its frame, since a wrong CRC would explain it better. Keys
/// are checked again for every piece, because the lock is released between reads.
class Placer final : Pinned, public wire::Deframer::Sink {
 public:
  Placer(verbs::QueuePair& qp, Sender& sender, const Terms& terms);

  void begin(const wire::DdpHeader& header) override;
  void place(std::uint32_t offset, std::span<const std::byte> bytes) override;
  bool end() override;
  void damaged(wire::Deframer::Damage damage) override;

  /// Why the stream has stopped.
  Fault take_fault() { return std::move(*fault_); }
  bool has_had_a_frame() const { return frames_ != 0; }
  /// Whether a WRITE, READ or atomic has come since the last call.
  bool take_one_sided() { return std::exchange(one_sided_, false); }

 private:
  enum class Target { none, receive, region, question, fields };

  Target classify();
  Target check_tagged();
  Target check_untagged();
  Target check_send();
  Target expect_fields(std::uint32_t size);
  bool claim_receive();
  void place_data(std::uint32_t offset, std::span<const std::byte> bytes, bool more);
  /// Where a part of the current frame's payload belongs. False if it is refused, or is no data.
  bool locate(std::uint32_t offset, std::uint32_t length, Segments& into);
  /// That memory could not be written.
  void blame_memory();
  verbs::Access write_access(std::uint32_t offset, std::uint32_t length) const;
  const verbs::Grant* check_access(const verbs::Access& want, const char* operation);
  bool admit_question();

  void finish_message();
  void finish_send();
  void finish_immediate();
  void finish_read_request();
  void finish_atomic_request();
  void finish_atomic_response();
  void finish_terminate();

  Target refuse(Fault fault);
  template <class... Args>
  Target refuse(wire::TerminateCode code, fmt::format_string<Args...> pattern, Args&&... values) {
    return refuse({{code}, text(pattern, std::forward<Args>(values)...)});
  }
  Target fail_receive(wire::TerminateCode code, ibv_wc_status status, std::string cause);
  Target fail_question(std::string cause);

  verbs::QueuePair& qp_;
  const verbs::KeyTable& keys_;
  Sender& sender_;
  Seam seam_;
  std::uint32_t most_answers_;
  bool opens_with_send_;

  wire::DdpHeader header_;
  Target target_ = Target::none;
  bool one_sided_ = false;
  std::uint64_t frames_ = 0;
  std::array<std::uint32_t, wire::ddp_queue::count> messages_{};
  // The bytes so far of each kind of message that may span frames.
  std::uint32_t send_offset_ = 0;
  std::uint32_t response_offset_ = 0;
  std::uint32_t write_offset_ = 0;
  std::uint32_t last_write_length_ = 0;
  std::array<std::byte, wire::Terminate::longest> fields_{};
  std::optional<Fault> fault_;
};

}  // namespace weft::transport::iwarp
