// tcp_peer pingpong|stream: two processes on loopback. The ping-pong is 8 bytes and busy-polled;
// the stream is written 1 MiB at a time.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <span>
#include <string_view>

#include "measure.hpp"

namespace weft::bench {
namespace {

constexpr int stream_blocks = 3000;

std::array<int, 2> connected_pair() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(listener, name, size) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, name, &size) == 0,
          "listen");
  const int near = socket(AF_INET, SOCK_STREAM, 0);
  require(connect(near, name, size) == 0, "connect");
  const std::array ends{near, accept(listener, nullptr, nullptr)};
  for (const int end : ends) {
    const int on = 1;
    require(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "TCP_NODELAY");
  }
  return ends;
}

void send_all(int socket, std::span<const char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket, bytes.data(), bytes.size(), 0);
    require(count > 0, "send");
    bytes = bytes.subspan(count);
  }
}

void receive_all(int socket, std::span<char> bytes, int flags) {
  while (!bytes.empty()) {
    const ssize_t count = recv(socket, bytes.data(), bytes.size(), flags);
    if (count < 0 && errno == EAGAIN) continue;
    require(count > 0, "recv");
    bytes = bytes.subspan(count);
  }
}

void pingpong(int near, int far) {
  std::array<char, 8> message{};
  const pid_t child = start_child([&] {
    for (int turn = 0; turn < round_trips; ++turn) {
      receive_all(far, message, MSG_DONTWAIT);
      send_all(far, message);
    }
  });
  close(far);
  report_latency([&] {
    send_all(near, message);
    receive_all(near, message, MSG_DONTWAIT);
  });
  await_child(child);
}

void stream(int near, int far) {
  std::vector<char> block(1 << 20, 'x');
  const pid_t child = start_child([&] {
    for (int count = 0; count < stream_blocks; ++count) receive_all(far, block, 0);
  });
  close(far);
  const auto start = Clock::now();
  for (int count = 0; count < stream_blocks; ++count) send_all(near, block);
  await_child(child);
  const double bytes = static_cast<double>(block.size()) * stream_blocks;
  std::printf("gigabytes_per_second %.4f\n", bytes / seconds_since(start) / 1e9);
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  using namespace weft::bench;
  const std::string_view mode = count == 2 ? words[1] : "";
  if (mode != "pingpong" && mode != "stream") {
    std::fputs("usage: tcp_peer pingpong|stream\n", stderr);
    return 2;
  }
  const auto [near, far] = connected_pair();
  (mode == "pingpong" ? pingpong : stream)(near, far);
}
