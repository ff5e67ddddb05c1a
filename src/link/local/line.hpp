// A connection to another process's slot. It passes channels, is their doorbell, carries the
// connection manager's messages, and is the sign that the other side lives.
#pragma once

#include <list>
#include <vector>

#include "base/mapping.hpp"
#include "link/local/board.hpp"
#include "link/local/channel.hpp"
#include "wire/mad.hpp"

namespace weft::link::local {

struct Message {
  /// Goes up whenever a layout or a meaning in this folder changes.
  static constexpr std::uint32_t current_version = 6;

  enum Kind : std::uint32_t {
    hello,       // from the slot `number`
    management,  // a ManagementMessage
    // About the channel between `ends`:
    open,  // with its memfd, in several parts under a low RLIMIT_FSIZE
    close,
    doorbell,
    grant,  // with the direct page's memfd
    share,  // with the memfd of the shared pages that have place `number` and serial `word`
    // The other way:
    welcome,  // with the board's memfd
    room,
    refusal,  // the channel could not be opened
  };

  std::uint32_t version = current_version;
  std::uint32_t kind = doorbell;
  Ends ends{};
  std::uint32_t number = 0;
  std::int32_t pid = 0;    // as the sender sees it
  std::uint64_t word = 0;  // of a grant: the canary, see DirectAccess
};

struct ManagementMessage {
  Message head{.kind = Message::management};
  wire::Route route{};
  wire::Mad mad{};
};

/// The calling end. Any thread may use it.
class Line : Pinned {
 public:
  /// `epoll` hears of the socket by `token`, and of room in it while messages wait.
  Line(Descriptor socket, const Descriptor& epoll, std::uint64_t token);
  Status watch() { return control(EPOLL_CTL_ADD); }
  void unwatch();
  const Descriptor& socket() const { return socket_; }

  /// What does not fit waits here, in order. The descriptors stay the caller's.
  Status post(std::span<const std::byte> message, std::span<const int> descriptors = {});
  Status post(const Message& message, std::span<const int> descriptors = {});
  void flush();
  bool is_backed_up();
  /// Whether the other end has read all that was posted.
  bool all_is_read();

  /// Null until it has come, and for a peer of another user.
  Board* board() const { return board_.load(std::memory_order_acquire); }
  void accept_board(const Descriptor& memfd);

 private:
  struct Waiting {
    std::vector<std::byte> bytes;
    std::vector<Descriptor> descriptors;
  };

  Status control(int operation);
  Status keep(std::span<const std::byte> message, std::span<const int> descriptors);

  Descriptor socket_;
  const Descriptor& epoll_;
  std::uint64_t token_;
  Mapping board_pages_;
  std::atomic<Board*> board_{nullptr};
  Mutex mutex_;  // a leaf
  std::list<Waiting> waiting_;
};

}  // namespace weft::link::local
