#include "protocols/ninep/conversation.hpp"

#include <algorithm>

#include "weft/plumbing/byte_order.hpp"

namespace weft::ninep {
namespace {

template <class Number, std::size_t Offset>
using Field = plumbing::Field<Number, Offset, std::endian::little>;

using Size = Field<std::uint32_t, 0>;
using Kind = Field<std::uint8_t, 4>;
using Tag = Field<std::uint16_t, 5>;
using OldTag = Field<std::uint16_t, 7>;
using Msize = Field<std::uint32_t, 7>;
using VersionLength = Field<std::uint16_t, 11>;

Failure<Error> malformed(const char* why) { return fail("9P", EPROTO, why); }

Result<std::uint32_t> msize_of(Bytes message) {
  if (message.size() < VersionLength::end ||
      message.size() != VersionLength::end + VersionLength::get(message)) {
    return malformed("the fields of a version message do not fill it");
  }
  return Msize::get(message);
}

bool answers(Type reply, Type request) {
  return reply == Type::error_reply || reply == Type::lerror_reply ||
         static_cast<unsigned>(reply) == static_cast<unsigned>(request) + 1;
}

}  // namespace

Result<Header> Header::parse(Bytes bytes) {
  if (bytes.size() < encoded_size || Size::get(bytes) < encoded_size) {
    return malformed("a message is shorter than its header");
  }
  return Header{Size::get(bytes), Type{Kind::get(bytes)}, Tag::get(bytes)};
}

Status Conversation::admit(const Header& header) const {
  const bool negotiates = header.is_request() ? header.type == Type::version : is_negotiating();
  if (buffer_size_ == 0 && !negotiates) return malformed("the first message is not Tversion");
  if (header.size <= msize_ && header.type != Type::version) return {};
  if (negotiates && header.size <= largest_version_message) return {};
  return fail("9P", EMSGSIZE,
              negotiates ? "a version message is above 4 KiB" : "a message is longer than msize");
}

Result<Header> Conversation::check(Bytes message) const {
  WEFT_TRY(header, Header::parse(message));
  if (header.size != message.size()) return malformed("the size field is not the message's size");
  WEFT_CHECK(admit(header));
  return header;
}

Status Conversation::on_request(std::span<std::byte> message) {
  WEFT_TRY(header, check(message));
  if (!header.is_request()) return malformed("the client sent a reply");
  if (find(header.tag) != nullptr) return malformed("a request has a tag that is in use");
  if (unanswered() == most_unanswered) return malformed("more than 1024 requests are unanswered");
  Pending request{header.tag, header.type};
  if (header.type == Type::flush) {
    if (message.size() != OldTag::end) return malformed("a Tflush is not 9 bytes long");
    if (find(OldTag::get(message)) != nullptr) request.flushes = OldTag::get(message);
  } else if (header.type == Type::version) {
    WEFT_TRY(wanted, msize_of(message));
    // Receives cannot be taken back, so a later Tversion gets no more than the first.
    if (buffer_size_ == 0) {
      buffer_size_ = std::clamp(wanted, largest_version_message, largest_msize);
    }
    msize_ = std::min(wanted, buffer_size_);
    Msize::set(message, msize_);
  }
  pending_.push_back(request);
  return {};
}

Status Conversation::on_reply(Bytes message) {
  WEFT_TRY(header, check(message));
  if (header.is_request()) return malformed("the server sent a request");
  const Pending* const request = find(header.tag);
  if (request == nullptr) return malformed("a reply has a tag that no request has");
  if (!answers(header.type, request->type)) return malformed("a reply is of the wrong type");
  if (header.type == Type::version_reply) {
    WEFT_TRY(agreed, msize_of(message));
    if (agreed > msize_) return malformed("the server's msize is above the client's");
    msize_ = agreed;
    // A new session begins, and the requests of the old one are void.
    pending_.erase(pending_.begin(), pending_.begin() + (request - pending_.data()));
  } else if (header.type == Type::flush_reply && request->flushes) {
    forget(*request->flushes);
  }
  forget(header.tag);
  return {};
}

bool Conversation::is_negotiating() const {
  return std::ranges::find(pending_, Type::version, &Pending::type) != pending_.end();
}

const Conversation::Pending* Conversation::find(std::uint16_t tag) const {
  const auto found = std::ranges::find(pending_, tag, &Pending::tag);
  return found == pending_.end() ? nullptr : &*found;
}

void Conversation::forget(std::uint16_t tag) {
  std::erase_if(pending_, [tag](const Pending& each) { return each.tag == tag; });
  // The tag may be used again before a Tflush that names it is answered.
  for (Pending& each : pending_) {
    if (each.flushes == tag) each.flushes.reset();
  }
}

}  // namespace weft::ninep
