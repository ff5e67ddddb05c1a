// rds_peer LOCAL [SERVER | hang]: a server or a client for tests/interop/linux_rds.py, which
// describes the exchange. Either breaks the connection now and then. `hang` is a server that echoes
// once and then makes no further call.
#include <unistd.h>

#include <cstdio>
#include <stdexcept>
#include <string>

#include "weft/rds/rds.hpp"

namespace weft::rds {
namespace {

constexpr Port echo_port = 4000;
constexpr Port idle_port = 4001;
constexpr std::size_t flood_size = 3000;
constexpr std::string_view drain = "drain ";
constexpr std::chrono::seconds patience{100};

template <class Outcome>
auto must(Outcome outcome) {
  if (!outcome) throw std::runtime_error(outcome.error().message());
  if constexpr (requires { *outcome; }) return std::move(*outcome);
}

std::string pattern(std::size_t size, std::size_t number) {
  std::string text(size, 0);
  for (std::size_t at = 0; at < size; ++at) text[at] = static_cast<char>((at + number) % 251);
  return text;
}

Bytes bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

std::string text_of(const Datagram& datagram) {
  return {reinterpret_cast<const char*>(datagram.payload.data()), datagram.payload.size()};
}

void expect(Socket& socket, const std::string& text) {
  if (text_of(must(socket.receive(patience))) != text) throw std::runtime_error("wrong message");
}

[[noreturn]] void serve(Host& host, bool hang) {
  Socket echo = must(host.bind(echo_port));
  Socket idle = must(host.bind(idle_port));
  std::puts("ready");
  std::fflush(stdout);
  for (int count = 1;; ++count) {
    const Datagram request = must(echo.receive());
    if (const std::string text = text_of(request); text.starts_with(drain)) {
      const std::size_t flooded = std::stoul(text.substr(drain.size()));
      for (std::size_t number = 0; number < flooded; ++number) {
        expect(idle, pattern(flood_size, number));
      }
    }
    must(echo.send(request.from, request.payload, patience));
    if (hang) {
      std::fputs("hanging\n", stderr);
      pause();
    }
    if (count % 5 == 0) host.disconnect(request.from);
  }
}

void ask(Host& host, const Address& server) {
  Socket socket = must(host.bind());
  const Address idle = server.with_port(idle_port);
  int count = 0;
  for (const std::size_t size : {0, 1, 47, 48, 4095, 4096, 4097, 8192, 65536, 131071, 131072}) {
    must(socket.send(server, bytes_of(pattern(size, size)), patience));
    if (++count % 5 == 0) host.disconnect(server);
    expect(socket, pattern(size, size));
  }
  std::size_t flooded = 0;
  for (;; ++flooded) {
    const Status sent = socket.try_send(idle, bytes_of(pattern(flood_size, flooded)));
    if (!sent && sent.error().code == ENOBUFS) break;
    if (flooded == 1000) throw std::runtime_error("the port never became congested");
    must(sent);
    must(socket.flush(patience));
  }
  const std::string request = std::string(drain) + std::to_string(flooded);
  must(socket.send(server, bytes_of(request), patience));
  expect(socket, request);
  must(socket.send(idle, {}, patience));
  must(socket.flush(patience));
  must(host.close(patience));
  std::puts("all well");
}

}  // namespace
}  // namespace weft::rds

int main(int count, char** words) {
  using namespace weft::rds;
  try {
    if (count < 2) throw std::runtime_error("usage: rds_peer LOCAL [SERVER | hang]");
    Host host = must(Host::open(must(weft::Address::parse(words[1]))));
    if (count == 2 || std::string_view(words[2]) == "hang") serve(host, count > 2);
    ask(host, must(weft::Address::parse(words[2], echo_port)));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
