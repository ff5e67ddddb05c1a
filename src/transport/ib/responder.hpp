// The receiving half of a connection: it checks each request's place in the sequence, has it
// executed once, and answers.
#pragma once

#include <optional>

#include "base/fixed_queue.hpp"
#include "transport/ib/executor.hpp"

namespace weft::transport::ib {

class Relay;

class Responder : Pinned {
 public:
  Responder(verbs::QueuePair& qp, const Peer& peer);

  void on_request(const wire::Run& run, Payload payload);
  void stop();
  wire::Psn expected() const { return expected_; }
  /// For an XRC target whose domain other processes may be part of.
  void relay_by(Relay& relay) { relay_ = &relay; }

 private:
  friend class Relay;
  friend class ShortPath;
  /// The response to a READ or an atomic. Responses go out in order, before any later ACK.
  struct Answer {
    wire::Operation operation;
    bool started;
    bool repeated;  // these do not count against the read depth
    wire::Psn psn;
    std::uint32_t msn;
    ReadSource source;
    std::uint64_t original;
  };
  struct Acknowledgement {
    wire::Syndrome syndrome;
    wire::Psn psn;
  };
  struct SavedAtomic {
    wire::Psn psn;
    std::uint64_t original;
  };

  // For the relay.
  /// Whether on_request() would come as far as executing it.
  bool would_execute(const wire::Run& run);
  /// Requests have been dropped here, through no fault of the network's.
  void ask_again();
  void reassure();

  std::uint32_t questions_outstanding();
  void on_unexpected(wire::Run run, Payload payload);
  void on_duplicate_question(const wire::Run& run);
  void execute(const wire::Run& run, Payload payload);
  Result<void, Refusal> execute_question(const wire::Run& run, Payload payload);
  void on_refusal(Refusal refusal, wire::Psn psn);
  void acknowledge(wire::Syndrome syndrome, wire::Psn psn);
  [[gnu::noinline]] void respond();
  void respond_late();
  bool send_answer(Answer& answer, std::uint32_t& burst);
  void fail_queue_pair(Refusal refusal);

  verbs::QueuePair& qp_;
  const Peer& peer_;
  wire::Psn expected_;
  std::uint32_t msn_ = 0;
  bool nak_sent_ = false;  // one NAK for each gap, then silence until expected_ arrives
  std::optional<Acknowledgement> acknowledgement_;
  std::optional<Refusal> fatal_;  // takes effect once the responses before it have gone
  Task respond_;                  // on the agenda, so that a batch of requests shares one ACK
  Task respond_late_;             // with the overseer
  Executor executor_;
  FixedQueue<Answer, verbs::limits::read_depth> answers_;
  FixedQueue<SavedAtomic, verbs::limits::read_depth> saved_atomics_;
  Relay* relay_ = nullptr;
};

}  // namespace weft::transport::ib
