// Sockets for the tests, at the addresses of a lab's first host.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <rdma/rsocket.h>

#include <array>
#include <chrono>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <thread>

/// A call that must give -1 and this errno.
#define EXPECT_ERRNO(call, expected) EXPECT_EQ((call) == -1 ? errno : 0, expected)

namespace weft::test {

constexpr int patience_ms = 120'000;

struct Name {
  sockaddr_in6 storage{};
  socklen_t length = sizeof storage;

  static Name of(const std::string& ip, std::uint16_t port = 0) {
    Name name{{.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (inet_pton(AF_INET6, ip.c_str(), &name.storage.sin6_addr) == 1) return name;
    name.storage.sin6_family = AF_INET;
    name.length = sizeof(sockaddr_in);
    EXPECT_EQ(inet_pton(AF_INET, ip.c_str(), &name.storage.sin6_flowinfo), 1);
    return name;
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  sockaddr* out() { return reinterpret_cast<sockaddr*>(&storage); }
  std::uint16_t port() const { return ntohs(storage.sin6_port); }
  std::string ip() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    const void* const four = &storage.sin6_flowinfo;
    return inet_ntop(storage.sin6_family,
                     storage.sin6_family == AF_INET ? four : &storage.sin6_addr, text.data(),
                     text.size());
  }
  std::string text() const { return ip() + " " + std::to_string(port()); }
};

class Rsocket {
 public:
  explicit Rsocket(int number = rsocket(AF_INET, SOCK_STREAM, 0)) : number_(number) {
    EXPECT_GE(number, 0) << std::strerror(errno);
  }
  Rsocket(Rsocket&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Rsocket() { close(); }
  operator int() const { return number_; }

  void close() {
    if (number_ < 0) return;
    EXPECT_EQ(rclose(std::exchange(number_, -1)), 0);
  }
  void set(int level, int name, auto value) const {
    EXPECT_EQ(rsetsockopt(number_, level, name, &value, sizeof value), 0);
  }
  int get(int level, int name) const {
    int value = -1;
    socklen_t length = sizeof value;
    EXPECT_EQ(rgetsockopt(number_, level, name, &value, &length), 0);
    return value;
  }
  Name name(decltype(rgetsockname)* call = rgetsockname) const {
    Name name;
    EXPECT_EQ(call(number_, name.out(), &name.length), 0);
    return name;
  }
  Name bind(const Name& wanted = Name::of("10.77.0.1")) const {
    EXPECT_EQ(rbind(number_, wanted.get(), wanted.length), 0);
    return name();
  }
  Name listen(int backlog = 8, const Name& wanted = Name::of("10.77.0.1")) const {
    const Name bound = bind(wanted);
    EXPECT_EQ(rlisten(number_, backlog), 0);
    return bound;
  }
  int connect(const Name& to) const { return rconnect(number_, to.get(), to.length); }
  Rsocket accept() const { return Rsocket(raccept(number_, nullptr, nullptr)); }
  short poll(short events, int timeout = patience_ms) const {
    pollfd entry{number_, events};
    EXPECT_GE(rpoll(&entry, 1, timeout), 0);
    return entry.revents;
  }
  void send(std::string_view data) const {
    EXPECT_EQ(rsend(number_, data.data(), data.size(), 0), std::ssize(data));
  }
  std::string receive(std::size_t size, int flags = MSG_WAITALL) const {
    std::string data(size, '\0');
    const ssize_t count = rrecv(number_, data.data(), size, flags);
    return count < 0 ? std::strerror(errno) : data.substr(0, count);
  }

 private:
  int number_;
};

struct Pair {
  Rsocket client, server;
};

/// `prepare` sets the options of both ends.
inline Pair connected(const std::function<void(const Rsocket&)>& prepare = [](const Rsocket&) {}) {
  const Rsocket listener;
  Rsocket client;
  prepare(listener);
  prepare(client);
  EXPECT_EQ(client.connect(listener.listen()), 0) << std::strerror(errno);
  return {std::move(client), listener.accept()};
}

inline std::string noise(std::size_t size, unsigned seed) {
  std::string data(size + sizeof(std::uint64_t), '\0');
  std::mt19937_64 random(seed);
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(&data[at], &word, sizeof word);
  }
  data.resize(size);
  return data;
}

inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds{patience_ms};
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return true;
}

}  // namespace weft::test
