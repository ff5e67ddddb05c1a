// The way out: the send queue's requests, and the answers that the peer is owed, as frames.
#pragma once

#include "transport/iwarp/batch.hpp"
#include "transport/iwarp/fault.hpp"
#include "transport/iwarp/startup.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::transport::iwarp {

/// A *question* is a READ or an atomic. Any other request completes once it has been written.
class Sender : Pinned {
 public:
  /// How far the stream has come. A write may take only some of a batch's frames, so there is a
  /// copy of this for each.
  struct Position {
    std::uint32_t request;  // in the send queue
    std::uint32_t request_offset;
    std::uint32_t answer;
    std::uint32_t answer_offset;
    // The messages that each queue has had.
    std::uint32_t sends;
    std::uint32_t questions;
    std::uint32_t atomic_answers;
    bool immediate_due;  // the request is a WRITE whose data has gone
    bool requests_turn;
  };
  using Trail = std::array<Position, Batch::most_frames>;

  /// The response to one of the peer's questions.
  struct Answer {
    bool atomic;
    wire::ReadRequest read;
    wire::AtomicResponse result;
  };

  /// `frame_size` is the longest frame to make.
  Sender(verbs::QueuePair& qp, const Terms& terms, std::uint32_t frame_size);

  bool has_work() const {
    return position_.request != queue_.end() || position_.answer != answers_owed_ || opening_due();
  }
  bool has_requests_under_way() const {
    return position_.request != queue_.oldest() || position_.request_offset != 0;
  }

  /// Makes an empty WRITE the next frame, unless a message is half sent.
  void add_empty_write() {
    if (!opening_due() && position_.request_offset == 0 && !position_.immediate_due)
      opening_ = Terms::Opening::write;
  }

  /// Adds the next frames to `batch`. A fault is given only when no frame comes before it.
  std::optional<Fault> fill(Batch& batch, Trail& trail);
  /// The stream has all that comes before `position`, or will get it whatever happens.
  void commit(const Position& position);
  /// The stream has taken all that comes before `position`.
  void release(const Position& position);
  const Position& position() const { return position_; }

  // For the way in.
  std::uint32_t answers_pending() const { return answers_owed_ - position_.answer; }
  void owe(const Answer& answer) { answers_[answers_owed_++ % answers_.size()] = answer; }
  /// The oldest question that the peer has had, if any. It is also the oldest request.
  const verbs::SendRequest* open_question() const;
  /// The STag or request id that its answer must repeat. Unlike an lkey, it grants nothing.
  std::uint32_t open_question_tag() const { return tag_of(questions_answered_); }
  void complete_question();

 private:
  enum class Step { added, wait };
  using Outcome = Result<Step, Fault>;

  static std::uint32_t tag_of(std::uint32_t question) { return question << 8 | 1; }
  bool opening_due() const { return opening_ != Terms::Opening::none; }

  Outcome add_next(Batch& batch, Position& at);
  Outcome add_answer(Batch& batch, Position& at);
  Outcome add_request(Batch& batch, Position& at);
  Outcome add_data(Batch& batch, Position& at, const verbs::SendRequest& request);
  Outcome add_question(Batch& batch, Position& at, const verbs::SendRequest& request);
  Outcome fail_in_turn(const Position& at, ibv_wc_status status, std::string cause) const;
  void complete_written();

  verbs::QueuePair& qp_;
  verbs::SendQueue& queue_;
  Terms::Opening opening_;  // until it is sent
  std::uint32_t most_questions_;
  std::uint32_t most_payload_;
  Position position_{};
  std::uint32_t written_;  // the first request that the stream has not wholly taken
  std::uint32_t questions_answered_ = 0;
  std::uint32_t answers_owed_ = 0;
  std::array<Answer, verbs::limits::read_depth> answers_{};
};

}  // namespace weft::transport::iwarp
