#include "link/tcp/tap.hpp"

#include "base/no_cancel.hpp"

namespace weft::link::tcp {

Tap::Tap(Host& host, std::unique_ptr<Stream> stream, int socket, std::uint32_t qp,
         std::shared_ptr<Transcript> transcript)
    : host_(host),
      stream_(std::move(stream)),
      socket_(socket),
      qp_(qp),
      transcript_(std::move(transcript)),
      delay_(host.timers, [this] {
        delay_served_ = true;
        user_->on_turn_to_write();
        delay_served_ = false;
      }) {}

// Connecting to no address dissolves a connection and leaves its descriptor open.
void Tap::reset() const {
  if (transcript_) transcript_->add_end(Transcript::Way::out, true);
  const NoCancel guard;
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  (void)connect(socket_, &nowhere, sizeof nowhere);
}

void Tap::serve(User& user) {
  user_ = &user;
  stream_->serve(user);
}

Result<std::size_t> Tap::read(std::span<const iovec> pieces) {
  const Result<std::size_t> count = stream_->read(pieces);
  if (transcript_) [[unlikely]] {
    if (count && *count != 0) transcript_->add_bytes(Transcript::Way::in, pieces, *count, true);
    if (!count) transcript_->add_end(Transcript::Way::in, count.error() != end_of_stream);
  }
  return count;
}

Result<std::size_t> Tap::write(std::span<const iovec> pieces) {
  if (host_.instruments.delay_for_write && !delay_served_) [[unlikely]] {
    if (delay_.running()) return std::size_t{0};
    if (const std::optional<Duration> delay = host_.instruments.delay_for_write(qp_)) {
      delay_.start(*delay);
      return std::size_t{0};
    }
  }
  if (!transcript_) [[likely]] {
    return stream_->write(pieces);
  }
  const bool ours = transcript_->records_data(Transcript::Way::out);
  const Result<std::size_t> count = stream_->write(pieces);
  if (count) transcript_->add_bytes(Transcript::Way::out, pieces, *count, ours);
  return count;
}

void Tap::close(std::vector<std::byte> last_words) {
  delay_.cancel();
  if (transcript_) {
    try {
      const iovec piece{last_words.data(), last_words.size()};
      transcript_->add_bytes(Transcript::Way::out, {&piece, 1}, piece.iov_len,
                             transcript_->records_data(Transcript::Way::out));
      transcript_->add_end(Transcript::Way::out, false);
    } catch (const std::bad_alloc&) {
      // A destructor may be calling, and only the end of the capture is lost.
    }
  }
  stream_->close(std::move(last_words));
}

}  // namespace weft::link::tcp
