// tcp_peer pingpong|stream server|client IPV4 PORT: the client prints the figure. The ping-pong is
// 8 bytes and busy-polled; the stream is written 1 MiB at a time.
#include <arpa/inet.h>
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

void switch_on(int socket, int level, int option) {
  const int on = 1;
  require(setsockopt(socket, level, option, &on, sizeof on) == 0, "setsockopt");
}

int connection(bool server, const char* host, std::uint16_t port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  require(inet_pton(AF_INET, host, &address.sin_addr) == 1, host);
  const auto* const name = reinterpret_cast<sockaddr*>(&address);
  int end = socket(AF_INET, SOCK_STREAM, 0);
  if (server) {
    switch_on(end, SOL_SOCKET, SO_REUSEADDR);
    require(bind(end, name, sizeof address) == 0 && listen(end, 1) == 0, "listen");
    end = accept(end, nullptr, nullptr);
  } else {
    require(connect(end, name, sizeof address) == 0, "connect");
  }
  switch_on(end, IPPROTO_TCP, TCP_NODELAY);
  return end;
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

void pingpong(bool server, int socket) {
  std::array<char, 8> message{};
  if (server) {
    for (int turn = 0; turn < round_trips; ++turn) {
      receive_all(socket, message, MSG_DONTWAIT);
      send_all(socket, message);
    }
    return;
  }
  report_latency([&] {
    send_all(socket, message);
    receive_all(socket, message, MSG_DONTWAIT);
  });
}

void stream(bool server, int socket) {
  std::vector<char> block(1 << 20, 'x');
  std::array<char, 1> receipt{};
  if (server) {
    for (int count = 0; count < stream_blocks; ++count) receive_all(socket, block, 0);
    return send_all(socket, receipt);
  }
  const auto start = Clock::now();
  for (int count = 0; count < stream_blocks; ++count) send_all(socket, block);
  receive_all(socket, receipt, 0);
  const double bytes = static_cast<double>(block.size()) * stream_blocks;
  std::printf("gigabytes_per_second %.4f\n", bytes / seconds_since(start) / 1e9);
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  using namespace weft::bench;
  const std::string_view mode = count == 5 ? words[1] : "";
  const std::string_view role = count == 5 ? words[2] : "";
  if ((mode != "pingpong" && mode != "stream") || (role != "server" && role != "client")) {
    std::fputs("usage: tcp_peer pingpong|stream server|client IPV4 PORT\n", stderr);
    return 2;
  }
  const bool server = role == "server";
  const int socket = connection(server, words[3], std::atoi(words[4]));
  (mode == "pingpong" ? pingpong : stream)(server, socket);
}
