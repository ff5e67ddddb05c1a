#include "link/tcp/greeting.hpp"

#include "base/text.hpp"
#include "link/tcp/sockets.hpp"
#include "transport/iwarp/stream.hpp"

namespace weft::link::tcp {

Greeting::Greeting(Reactor& reactor, Descriptor socket, Duration patience,
                   std::function<void(Outcome)> on_end)
    : socket_(std::move(socket)),
      on_end_(std::move(on_end)),
      timer_(reactor.timers(),
             [this, patience] {
               const char* const missing = request_.empty() ? "MPA frame" : "TCP connection";
               end(fail(Mishap{ETIMEDOUT, text("there was no {} within {} s", missing,
                                               patience / std::chrono::seconds{1})}));
             }),
      watch_(reactor, [this] { request_.empty() ? read_frame() : send_request(); }) {
  timer_.start(patience);
}

void Greeting::await_request() { read_frame(); }

Status Greeting::await_reply_to(const wire::MpaFrame& request) {
  expected_ = wire::MpaFrame::Kind::reply;
  request_ = wire::encode(request);
  return watch_.start(socket_, EPOLLOUT);
}

void Greeting::hand_over(Farewells& farewells) {
  watch_.stop();
  timer_.cancel();
  farewells.add(take_socket(), std::move(request_),
                has_heard_anything() ? Farewells::First::we_close : Farewells::First::peer_answers);
}

// If the connect has failed, the write gives its error.
void Greeting::send_request() {
  const Result<std::size_t> count = send(socket_, request_);
  if (!count) return fail_with(count.error());
  request_.erase(request_.begin(), request_.begin() + *count);
  if (request_.empty()) await_more();
}

void Greeting::await_more() {
  if (const Status watched = watch_.start(socket_); !watched) fail_with(watched.error());
}

void Greeting::read_frame() {
  for (;;) {
    const auto size = wire::mpa_frame_size(input_, expected_);
    if (!size) return end(fail(Mishap{EPROTO, size.error()}));
    if (*size == input_.size()) return end(wire::parse_mpa_frame(input_, expected_));

    const std::size_t before = input_.size();
    input_.resize(*size);
    const iovec room{&input_[before], *size - before};
    const Result<std::size_t> count = receive(socket_, {&room, 1});
    input_.resize(before + (count ? *count : 0));
    if (!count) return fail_with(count.error());
    if (*count == 0) return await_more();
  }
}

void Greeting::fail_with(Errno error) {
  const bool closed = error == transport::iwarp::Stream::end_of_stream ||
                      error.value == ECONNRESET || error.value == EPIPE;
  end(fail(closed ? Mishap{ECONNRESET, "it closed the connection without an MPA frame"}
                  : Mishap{error.value, errno_text(error.value)}));
}

void Greeting::end(Outcome outcome) {
  watch_.stop();
  timer_.cancel();
  const std::function<void(Outcome)> on_end = std::move(on_end_);
  on_end(std::move(outcome));
}

}  // namespace weft::link::tcp
