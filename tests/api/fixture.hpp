// Both ends of a connection in one thread, on one completion queue.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>

#include <chrono>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "weft/weft.hpp"

namespace weft::test {

using namespace std::chrono_literals;

inline constexpr auto patience = 60s;

/// The value of a Result or Completion. An error ends the test.
template <class Outcome>
auto must(Outcome outcome) {
  if (!outcome) throw std::runtime_error(outcome.error().message());
  if constexpr (requires { *outcome; }) return std::move(*outcome);
}

/// 0 for success.
int code_of(const auto& outcome) { return outcome ? 0 : outcome.error().code; }

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}
inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline bool is_readable(int descriptor, Deadline deadline) {
  pollfd watched{descriptor, POLLIN, 0};
  return poll(&watched, 1, deadline.poll_timeout()) == 1;
}

struct Pair {
  Connection client;
  Connection server;
};

class Fixture : public testing::Test {
 protected:
  /// The address of a lab's first host.
  const Address here = must(Address::parse("10.77.0.1"));
  const Domain domain = must(Domain::for_address(here));
  const Capabilities device = domain.device().capabilities();
  const CompletionQueue queue = must(CompletionQueue::create(domain));
  Listener listener = must(listen(here));

  ConnectionOptions on_queue(ConnectionOptions options = {}) const {
    if (options.queues.completions == nullptr) options.queues.completions = &queue;
    options.timeout = patience;
    return options;
  }

  Connection started(const ConnectionOptions& options = {}) {
    Connection client = must(Connection::prepare(listener.address(), on_queue(options)));
    must(client.start());
    return client;
  }

  /// Drives `client`, which delivers nothing, until its request arrives.
  Request request_of(Connection& client) {
    const Deadline deadline = patience;
    while (!deadline.has_passed()) {
      if (auto request = must(listener.poll())) return std::move(*request);
      const Status status = client.wait_until_established(1ms);
      if (code_of(status) != ETIMEDOUT) must(status);
    }
    throw std::runtime_error("no request came");
  }

  Connection accepted(Connection& client, const ConnectionOptions& options = {}) {
    Connection server = must(request_of(client).prepare(on_queue(options)));
    must(server.start());
    must(client.wait_until_established(patience));
    // On iWARP the side that accepted may learn of the connection only from its first data.
    must(client.wait(client.write({}, {}), patience));
    must(server.wait_until_established(patience));
    return server;
  }

  Pair connected(const ConnectionOptions& for_client = {},
                 const ConnectionOptions& for_server = {}) {
    Connection client = started(for_client);
    Connection server = accepted(client, for_server);
    return {std::move(client), std::move(server)};
  }

  Buffer holding(std::string_view text) const {
    Buffer buffer = must(domain.allocate(text.size()));
    must(buffer.assign(text));
    return buffer;
  }

  /// An event loop, which runs until `done()`.
  void loop(auto handler, auto done) const {
    while (!done()) {
      if (!is_readable(queue.fd(), patience)) throw std::runtime_error("the loop never woke");
      must(queue.dispatch(handler));
    }
  }

  /// The completions of `connection`, up to and with `closed`. Those of others are dropped.
  std::vector<Completion> until_closed(Connection& connection) const {
    connection.set_context(&connection);
    std::vector<Completion> seen;
    loop(
        [&](Completion& each) {
          if (each.context() == &connection) seen.push_back(std::move(each));
        },
        [&] { return !seen.empty() && seen.back().operation() == Operation::closed; });
    return seen;
  }
};

}  // namespace weft::test
