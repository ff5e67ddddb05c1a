// Carries lines from stdin to another host's stdout, and changes adapters when a link fails.
//   failover receive
//   failover send ADDRESS...   the receiver's address on each network
// A line whose answer is lost may still have arrived. So each goes with its number, the sender
// repeats the one in doubt, and the receiver drops it if it has it. A number alone ends the stream.
#include <cstring>
#include <iostream>
#include <vector>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using Number = std::uint64_t;

constexpr std::uint16_t port = 7471;
constexpr auto patience = 5s;
constexpr std::size_t longest_message = 4096;

class Sender {
 public:
  explicit Sender(std::vector<weft::Address> addresses) : addresses_(std::move(addresses)) {}

  /// Gives up when no network has carried it.
  weft::Status send(std::string_view line) {
    weft::Status sent = try_send(line);
    for (std::size_t tried = 1; !sent && tried < addresses_.size(); ++tried) {
      std::cerr << "line " << number_ << " failed: " << sent.error().message() << '\n';
      link_.reset();
      current_ = (current_ + 1) % addresses_.size();
      sent = try_send(line);
    }
    ++number_;
    return sent;
  }

 private:
  // The route chooses the adapter. Memory belongs to one adapter, so each link needs its own.
  weft::Status connect() {
    WEFT_TRY(link, weft::connect(addresses_[current_], {.ack_timeout = 100ms, .retry = {10}}));
    WEFT_TRY(pool, link.domain().create_pool(1, longest_message));
    std::cerr << "sending through " << link.domain().device().name() << '\n';
    link_ = std::move(link);
    pool_ = std::move(pool);
    return {};
  }

  weft::Status try_send(std::string_view line) {
    if (!link_) WEFT_CHECK(connect());
    WEFT_TRY(buffer, pool_->take());
    WEFT_CHECK(buffer.assign(std::as_bytes(std::span(&number_, 1))));
    WEFT_CHECK(buffer.append(std::as_bytes(std::span(line))));
    WEFT_CHECK(link_->wait(link_->send(std::move(buffer)), patience));
    return link_->next_message(patience).status();
  }

  std::vector<weft::Address> addresses_;
  std::size_t current_ = 0;
  std::optional<weft::Connection> link_;
  std::optional<weft::Pool> pool_;
  Number number_ = 1;
};

weft::Status send(std::span<char*> names) {
  std::vector<weft::Address> addresses;
  for (const char* const name : names) {
    WEFT_TRY(address, weft::Address::parse(name, port));
    addresses.push_back(address);
  }
  Sender sender(std::move(addresses));
  for (std::string line; std::getline(std::cin, line);) {
    if (line.size() >= longest_message - sizeof(Number)) return weft::fail("stdin", EMSGSIZE);
    WEFT_CHECK(sender.send(line + '\n'));
  }
  return sender.send("");
}

weft::Status receive() {
  WEFT_TRY(anywhere, weft::Address::parse("0.0.0.0", port));
  WEFT_TRY(listener, weft::listen(anywhere));
  const weft::ConnectionOptions options{.receive_size = longest_message};
  WEFT_TRY(link, listener.accept(options, 60s));
  bool has_ended = false;
  for (Number expected = 1;;) {
    weft::Completion message = link.next_message(20ms);
    if (!message) {
      // A side that only answers cannot tell a dead link from a quiet one, until the sender calls
      // again.
      const bool is_closed = link.state() != weft::Connection::State::established;
      if (is_closed && has_ended) return {};
      auto next = listener.accept(options, is_closed ? 2 * patience : 0s);
      if (next) link = std::move(*next);
      if (!next && is_closed) return next.status();
      continue;
    }
    const std::string_view bytes = message.buffer().text();
    Number number = 0;
    if (bytes.size() < sizeof number) return weft::fail("receive", EPROTO);
    std::memcpy(&number, bytes.data(), sizeof number);
    if (number > expected) return weft::fail("receive", EPROTO, "a line is missing");
    if (number == expected) {
      ++expected;
      has_ended = bytes.size() == sizeof number;
      std::cout << bytes.substr(sizeof number);
      if (!(has_ended ? std::cout.flush() : std::cout)) return weft::fail("stdout", EIO);
    }
    // If this fails, the sender will call again.
    (void)link.send({}, {.silent = true});
  }
}

weft::Status run(std::span<char*> words) {
  const std::string_view role = words.empty() ? "" : words[0];
  if (role == "receive" && words.size() == 1) return receive();
  if (role == "send" && words.size() > 1) return send(words.subspan(1));
  return weft::fail("usage", EINVAL, "failover receive | failover send ADDRESS...");
}

}  // namespace

int main(int count, char** words) {
  const weft::Status status = run({words + 1, words + count});
  if (!status) std::cerr << status.error().message() << '\n';
  return status ? 0 : 1;
}
