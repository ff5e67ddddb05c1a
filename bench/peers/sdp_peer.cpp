// sdp_peer pingpong|stream server|client ADDRESS:PORT: tcp_peer's two measures, on an SDP stream
// with coalescing off, as tcp_peer has TCP_NODELAY.
#include <array>
#include <string_view>

#include "measure.hpp"
#include "weft/sdp/stream.hpp"

namespace weft::bench {
namespace {

constexpr int stream_blocks = 3000;
const sdp::StreamOptions options{.coalesce = false};

Result<sdp::Stream> open_stream(bool server, const Address& address) {
  if (!server) return sdp::Stream::connect(address, options);
  WEFT_TRY(listener, listen(address));
  WEFT_TRY(request, listener.next_request());
  return sdp::Stream::accept(std::move(request), options);
}

Status read_all(sdp::Stream& stream, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    WEFT_TRY(count, stream.read(bytes));
    if (count == 0) return fail("read", EPIPE, "the stream ended early");
    bytes = bytes.subspan(count);
  }
  return {};
}

Status pingpong(bool server, sdp::Stream& stream) {
  std::array<std::byte, 8> message{};
  if (server) {
    for (int turn = 0; turn < round_trips; ++turn) {
      WEFT_CHECK(read_all(stream, message));
      WEFT_CHECK(stream.write(message));
    }
    return {};
  }
  Status status;
  report_latency([&] {
    if (status) status = stream.write(message);
    if (status) status = read_all(stream, message);
  });
  return status;
}

Status bulk(bool server, sdp::Stream& stream) {
  std::vector<std::byte> block(1 << 20, std::byte{'x'});
  std::array<std::byte, 1> receipt{};
  if (server) {
    for (int count = 0; count < stream_blocks; ++count) WEFT_CHECK(read_all(stream, block));
    return stream.write(receipt);
  }
  const auto start = Clock::now();
  for (int count = 0; count < stream_blocks; ++count) WEFT_CHECK(stream.write(block));
  WEFT_CHECK(read_all(stream, receipt));
  const double bytes = static_cast<double>(block.size()) * stream_blocks;
  std::printf("gigabytes_per_second %.4f\n", bytes / seconds_since(start) / 1e9);
  return {};
}

Status measure(std::string_view mode, std::string_view role, std::string_view where) {
  if ((mode != "pingpong" && mode != "stream") || (role != "server" && role != "client")) {
    return fail("usage", EINVAL, "sdp_peer pingpong|stream server|client ADDRESS:PORT");
  }
  WEFT_TRY(address, Address::parse(where));
  WEFT_TRY(stream, open_stream(role == "server", address));
  WEFT_CHECK(stream.wait_until_established());
  WEFT_CHECK((mode == "pingpong" ? pingpong : bulk)(role == "server", stream));
  return stream.close();
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  using weft::bench::measure;
  const weft::Status status =
      count == 4 ? measure(words[1], words[2], words[3]) : measure("", "", "");
  if (!status) std::fprintf(stderr, "%s\n", status.error().message().c_str());
  return status ? 0 : 1;
}
