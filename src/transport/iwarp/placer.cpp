// Frames: their checks, and where their payload goes.
#include "transport/iwarp/placer.hpp"

namespace weft::transport::iwarp {

using wire::DdpHeader;
using wire::Rdmap;
using Code = wire::TerminateCode;

Placer::Placer(verbs::QueuePair& qp, Sender& sender, const Terms& terms)
    : qp_(qp),
      keys_(qp.device().keys),
      sender_(sender),
      seam_(keys_),
      most_answers_(terms.depths.inbound),
      opens_with_send_(!terms.initiator && terms.opening == Terms::Opening::send) {}

void Placer::begin(const DdpHeader& header) {
  header_ = header;
  target_ = Target::none;
  target_ = classify();
}

Placer::Target Placer::classify() {
  if (header_.ddp_version != DdpHeader::version) [[unlikely]] {
    return refuse(header_.tagged ? Code::tagged_version : Code::untagged_version,
                  "a frame has DDP version {}", header_.ddp_version);
  }
  if (header_.rdmap_version != DdpHeader::version) [[unlikely]] {
    return refuse(Code::rdmap_version, "a frame has RDMAP version {}", header_.rdmap_version);
  }
  if (header_.opcode > Rdmap::atomic_response || header_.tagged != wire::is_tagged(header_.opcode))
      [[unlikely]] {
    return refuse(Code::unexpected_opcode, "{} frame has opcode {}",
                  header_.tagged ? "a tagged" : "an untagged", static_cast<int>(header_.opcode));
  }
  return header_.tagged ? check_tagged() : check_untagged();
}

Placer::Target Placer::check_tagged() {
  if (header_.opcode == Rdmap::write) {
    one_sided_ = true;
    // The key of an empty WRITE is not looked at.
    const bool allowed =
        header_.length == 0 || check_access(write_access(0, header_.length), "WRITE") != nullptr;
    return allowed ? Target::region : Target::none;
  }
  const verbs::SendRequest* const question = sender_.open_question();
  if (question == nullptr || question->opcode != IBV_WR_RDMA_READ)
    return refuse(Code::unexpected_opcode, "a READ response came that nothing had asked for");
  const std::uint32_t left = question->length - response_offset_;
  if (header_.length != 0 && header_.stag != sender_.open_question_tag())
    return refuse(Code::tagged_invalid_stag, "a READ response has the wrong STag");
  if ((header_.length != 0 && header_.offset != response_offset_) || header_.length > left ||
      (header_.last && header_.length != left)) {
    return refuse(Code::tagged_out_of_bounds, "the response to a READ of {} bytes does not fit it",
                  question->length);
  }
  return Target::question;
}

Placer::Target Placer::check_untagged() {
  // Whatever else is wrong with a Terminate, it is never answered by one.
  if (header_.opcode == Rdmap::terminate) return Target::fields;
  if (header_.queue != wire::queue_of(header_.opcode)) [[unlikely]] {
    return refuse(Code::invalid_queue, "opcode {} came on queue {}",
                  static_cast<int>(header_.opcode), header_.queue);
  }
  if (const std::uint32_t due = messages_[header_.queue] + 1; header_.msn != due) [[unlikely]] {
    return refuse(Code::invalid_msn, "message {} came on queue {}, where {} was due", header_.msn,
                  header_.queue, due);
  }
  const std::uint32_t offset = header_.queue == wire::ddp_queue::sends ? send_offset_ : 0;
  if (header_.offset != offset) [[unlikely]] {
    return refuse(Code::invalid_offset, "a frame starts at byte {} of its message, not at {}",
                  header_.offset, offset);
  }
  switch (header_.opcode) {
    case Rdmap::read_request:
      return expect_fields(wire::ReadRequest::size);
    case Rdmap::atomic_request:
      return expect_fields(wire::AtomicRequest::size);
    case Rdmap::atomic_response:
      return expect_fields(wire::AtomicResponse::size);
    case Rdmap::immediate:
    case Rdmap::immediate_solicited:
      return expect_fields(wire::ImmediateData::size);
    default:
      return check_send();
  }
}

Placer::Target Placer::check_send() {
  if (opens_with_send_ && frames_ == 0 && header_.length == 0 && header_.last) [[unlikely]] {
    ++messages_[wire::ddp_queue::sends];
    return Target::none;
  }
  if (!claim_receive()) return Target::none;
  const std::uint32_t room = qp_.receiver().held().length;
  if (header_.length > room - send_offset_) [[unlikely]] {
    return fail_receive(Code::too_long, IBV_WC_LOC_LEN_ERR,
                        text("it holds {} bytes, and the message has {}{}", room,
                             send_offset_ + header_.length, header_.last ? "" : " or more"));
  }
  return Target::receive;
}

Placer::Target Placer::expect_fields(std::uint32_t size) {
  if (header_.length == size && header_.last && header_.offset == 0) return Target::fields;
  return refuse(Code::unspecified, "a message with opcode {} is not one frame of {} bytes",
                static_cast<int>(header_.opcode), size);
}

bool Placer::claim_receive() {
  if (qp_.receiver().claim()) return true;
  ++qp_.counters().out_of_buffer;
  refuse(Code::no_buffer,
         "a message came and no receive was posted. iWARP has no RNR retry: post receives before "
         "the peer may send");
  return false;
}

verbs::Access Placer::write_access(std::uint32_t offset, std::uint32_t length) const {
  return {header_.stag, IBV_ACCESS_REMOTE_WRITE, header_.offset + offset,
          length,       qp_.protection(),        qp_.number()};
}

const verbs::Grant* Placer::check_access(const verbs::Access& want, const char* operation) {
  if (const auto grant = keys_.check(want)) return *grant;
  refuse(refused_access(keys_, want, operation));
  return nullptr;
}

bool Placer::locate(std::uint32_t offset, std::uint32_t length, Segments& into) {
  if (target_ == Target::region) {
    const verbs::Access want = write_access(offset, length);
    const verbs::Grant* const grant = check_access(want, "WRITE");
    if (grant != nullptr) into.add(verbs::KeyTable::segment_of(*grant, want.address, length));
  } else if (target_ == Target::receive) {
    const auto resolved = qp_.receiver().resolve(keys_, send_offset_ + offset, length, into);
    if (!resolved)
      fail_receive(Code::ddp_catastrophe, IBV_WC_LOC_PROT_ERR, keys_.describe(resolved.error()));
  } else if (target_ == Target::question) {
    const auto resolved =
        qp_.resolve(*sender_.open_question(), response_offset_ + offset, length, into);
    if (!resolved) fail_question(keys_.describe(resolved.error()));
  }
  return target_ != Target::none && target_ != Target::fields;
}

void Placer::place(std::uint32_t offset, std::span<const std::byte> bytes) {
  if (target_ == Target::fields) {
    if (offset >= fields_.size()) return;
    std::copy_n(bytes.begin(), std::min(bytes.size(), fields_.size() - offset), &fields_[offset]);
    return;
  }
  place_data(offset, bytes, !header_.last || offset + bytes.size() < header_.length);
}

void Placer::place_data(std::uint32_t offset, std::span<const std::byte> bytes, bool more) {
  Segments memory;
  if (!locate(offset, bytes.size(), memory)) return;
  if (seam_.place(Payload(bytes.data()), memory, more) != Placed::done) blame_memory();
}

void Placer::blame_memory() {
  const char* const cause = "a page of its memory is not mapped";
  if (target_ == Target::receive) {
    fail_receive(Code::ddp_catastrophe, IBV_WC_LOC_PROT_ERR, cause);
  } else if (target_ == Target::question) {
    fail_question(cause);
  } else {
    refuse(refused_access(keys_, write_access(0, header_.length), "WRITE"));
  }
}

bool Placer::end() {
  ++frames_;
  qp_.counters().count_received(header_.length, 1);
  // An empty frame can end a message too. One that is refused leaves its last word unwritten.
  if (header_.last && target_ != Target::fields && target_ != Target::none && !seam_.close())
    blame_memory();
  if (target_ == Target::receive) send_offset_ += header_.length;
  if (target_ == Target::question) response_offset_ += header_.length;
  if (target_ == Target::region) write_offset_ += header_.length;
  if (target_ != Target::none && (header_.last || target_ == Target::fields)) finish_message();
  return !fault_;
}

void Placer::damaged(wire::Deframer::Damage damage) {
  ++qp_.counters().malformed;
  fault_ = damage == wire::Deframer::Damage::bad_crc
               ? Fault{{Code::bad_crc}, "a frame arrived with a wrong CRC"}
               : Fault{{Code::unspecified}, "a frame is shorter than its header"};
}

Placer::Target Placer::refuse(Fault fault) {
  fault.message.culprit = header_;
  if (header_.opcode == Rdmap::read_request && target_ == Target::fields)
    fault.message.read = wire::parse_body<wire::ReadRequest>(fields_.data());
  fault_ = std::move(fault);
  return target_ = Target::none;
}

Placer::Target Placer::fail_receive(Code code, ibv_wc_status status, std::string cause) {
  return refuse({{code}, std::move(cause), Fault::Victim::held_receive, status});
}

Placer::Target Placer::fail_question(std::string cause) {
  return refuse(
      {{Code::ddp_catastrophe}, std::move(cause), Fault::Victim::oldest_send, IBV_WC_LOC_PROT_ERR});
}

}  // namespace weft::transport::iwarp
