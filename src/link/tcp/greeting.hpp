// A socket until the peer's MPA frame has come.
#pragma once

#include <string>

#include "base/reactor.hpp"
#include "link/tcp/farewells.hpp"
#include "wire/mpa.hpp"

namespace weft::link::tcp {

class Greeting : Pinned {
 public:
  struct Mishap {
    int error;  // EPROTO for a bad frame
    std::string cause;
  };
  using Outcome = Result<wire::MpaFrame, Mishap>;

  /// `on_end` is called once, and may destroy the greeting.
  Greeting(Reactor& reactor, Descriptor socket, Duration patience,
           std::function<void(Outcome)> on_end);

  /// May call `on_end` at once.
  void await_request();
  /// The socket must have begun to connect.
  Status await_reply_to(const wire::MpaFrame& request);

  bool has_heard_anything() const { return !input_.empty(); }
  /// Nothing behind the frame has been read.
  Descriptor take_socket() { return std::move(socket_); }
  /// Finishes a call that nobody wants any more, and then closes it. Linux does not close before
  /// the answer either, and siw's listener dies of a caller that does.
  void hand_over(Farewells& farewells);

 private:
  void send_request();
  void await_more();
  void read_frame();
  void fail_with(Errno error);
  void end(Outcome outcome);

  Descriptor socket_;
  wire::MpaFrame::Kind expected_ = wire::MpaFrame::Kind::request;
  std::vector<std::byte> request_;  // until it is sent
  std::vector<std::byte> input_;
  std::function<void(Outcome)> on_end_;
  Timer timer_;
  Reactor::Watch watch_;
};

}  // namespace weft::link::tcp
