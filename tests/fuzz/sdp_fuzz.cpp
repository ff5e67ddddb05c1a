// Any bytes may be offered as SDP messages or greetings. What parses must survive encoding, and
// the credits must never let in more messages than there are receives.
// Links: protocols/sdp/wire.cpp
#include <cassert>

#include "pieces.hpp"
#include "weft/sdp/credits.hpp"

namespace weft::sdp {
namespace {

void check_greetings(Bytes bytes) {
  if (const auto hello = parse_greeting(Mid::hello, bytes)) {
    assert(*parse_greeting(Mid::hello, encode_hello(*hello, false)) == *hello);
  }
  if (const auto ack = parse_greeting(Mid::hello_ack, bytes)) {
    assert(*parse_greeting(Mid::hello_ack, encode_hello_ack(*ack)) == *ack);
  }
}

void check_encoding(const Message& message, std::vector<std::byte> bytes) {
  std::vector<std::byte> again(headers_size(message.mid));
  again.insert(again.end(), message.payload.begin(), message.payload.end());
  encode_headers(message, again);
  bytes[1] = {};  // the flags are not kept
  assert(again == bytes);
}

}  // namespace
}  // namespace weft::sdp

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::sdp;
  Credits credits(Greeting::fewest_buffers);
  int posted = Greeting::fewest_buffers;
  for (std::vector<std::byte>& bytes : weft::fuzz::pieces(data, size)) {
    check_greetings(bytes);
    // Few pieces have the right length field by themselves. Those with the first flag get it.
    if (bytes.size() >= 8 && std::to_integer<int>(bytes[1]) % 2 == 1) {
      std::fill_n(bytes.begin() + 4, 3, std::byte{});
      bytes[7] = std::byte(bytes.size());
    }
    const auto message = parse_message(bytes);
    if (!message) continue;
    check_encoding(*message, bytes);
    if (!credits.on_receive(message->flow)) continue;
    assert(posted > 0);
    if (message->payload.empty()) {
      credits.on_repost();
    } else {
      --posted;
    }
    if (credits.update_is_due() && credits.allow(Need::update)) {
      const Flow update = credits.on_send();
      assert(update.buffers == posted);
    }
  }
  return 0;
}
