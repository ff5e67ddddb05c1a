// An XRC target's requests for the SRQs of other processes. That process executes each, and the
// responder then goes through it with the outcome known. Later requests wait meanwhile.
#pragma once

#include <deque>

#include "transport/ib/responder.hpp"

namespace weft::transport::ib {

class Relay : Pinned {
 public:
  Relay(verbs::QueuePair& qp, Responder& responder, Courier& courier)
      : qp_(qp), responder_(responder), courier_(courier) {}

  void on_request(const wire::Run& run, Payload payload);
  void on_report(const Report& report, std::span<const std::byte> bytes);
  /// The next piece of a READ's response, which is good until the next call. Refusal::lost means
  /// that it has been sent for, and the responder will be told.
  Result<Segments, Refusal> fetch(wire::Psn psn, const ReadSource& source);
  /// The piece has been sent, wholly or in part.
  void forget_piece() { piece_.reset(); }
  void stop();

 private:
  struct Waiting {
    wire::Run run;
    std::vector<std::byte> payload;
  };
  struct Piece {
    wire::Psn psn;
    std::uint32_t serial;
    std::optional<Result<std::vector<std::byte>, Refusal>> bytes;
  };

  void hold(wire::Run run, Payload payload);
  void advance();
  std::uint32_t send(Errand::Kind kind, wire::Run run, std::vector<std::byte> payload = {});

  verbs::QueuePair& qp_;
  Responder& responder_;
  Courier& courier_;
  std::deque<Waiting> waiting_;
  std::size_t waiting_bytes_ = 0;
  /// Of the errand for the first of those.
  std::optional<std::uint32_t> awaited_;
  /// A request has been dropped, and so is everything else until none waits.
  bool has_gap_ = false;
  /// The SRQ that has the first part of a message.
  std::optional<std::uint32_t> unfinished_;
  std::optional<Piece> piece_;
};

}  // namespace weft::transport::ib
