// What a request does to the responder's memory and receives, once its PSN has been accepted.
#pragma once

#include "base/text.hpp"
#include "transport/errand.hpp"
#include "transport/ib/peer.hpp"
#include "transport/seam.hpp"

namespace weft::transport::ib {

enum class Refusal {
  lost,               // the run counts as never having arrived
  out_of_order_tail,  // UC: the rest of a message that was given up
  out_of_reach,       // the payload was to be fetched from the sender
  no_receive,
  // For these, Executor::cause() says more:
  invalid_request,
  access,
  receive_too_short,
  receive_unusable,
};

struct ReadSource {
  std::uint64_t address;
  std::uint32_t length;
  std::uint32_t key;
  const verbs::Domain* domain;  // only ever compared, so it may be gone
  /// The SRQ of another process, which has the bytes; or zero.
  std::uint32_t srq = 0;
};

/// A refusal that the requester may retry has changed nothing that a retry would not redo.
class Executor {
 public:
  Executor(verbs::QueuePair& qp, const Peer& peer)
      : qp_(qp), peer_(peer), keys_(qp.device().keys), domain_(qp.protection()), seam_(keys_) {}

  /// Takes the next run of a SEND or a WRITE.
  Result<void, Refusal> place(const wire::Run& run, Payload payload);
  bool in_message() const { return in_message_; }
  /// A receive that it had begun to fill serves the next message.
  void abandon_message() {
    in_message_ = false;
    seam_.forget();
  }

  Result<void, Refusal> check_depth(std::uint32_t outstanding);
  Result<ReadSource, Refusal> check_read(const wire::Run& run);
  Result<Segments, Refusal> resolve(const ReadSource& source) const;
  /// Records why `source` can no longer be read.
  void blame(const ReadSource& source);
  /// Gives the word's original value.
  Result<std::uint64_t, Refusal> run_atomic(const wire::Run& run, Payload payload);

  /// Lets a peer on this host use a region that it has just been found to have a right to.
  [[gnu::noinline]] void offer_lease(const verbs::Grant& grant);

  const std::string& cause() const { return cause_; }
  /// Completes the receive that a refused message has taken, if there is one, with the cause. False
  /// if none has reported it, here or elsewhere.
  bool spoil_receive(Refusal refusal);

  /// Whether the run names an SRQ of another process that may be part of our XRC domain.
  bool is_foreign(const wire::Run& run) const;
  /// Runs `replay`, in which the one request that comes here has the reported outcome.
  void take_as_executed(const Report& report, std::string_view cause,
                        const std::function<void()>& replay);
  Result<void, Refusal> check_shape(const wire::Run& run);

 private:
  Result<void, Refusal> reported_outcome() const;
  Result<void, Refusal> select_xrc_queue(const wire::Run& run);
  Result<const verbs::Grant*, Refusal> check_target(const wire::Reth& target, std::uint32_t right);
  Result<void, Refusal> place_send(const wire::Run& run, Payload payload, std::uint32_t offset);
  Result<void, Refusal> place_write(const wire::Run& run, Payload payload, std::uint32_t offset);
  Result<void, Refusal> complete(const wire::Run& run, ibv_wc_opcode opcode, std::uint32_t length);
  verbs::Access access_to(const ReadSource& source) const;

  template <class... Args>
  [[gnu::cold]] Failure<Refusal> refuse(Refusal refusal, fmt::format_string<Args...> pattern,
                                        Args&&... arguments) {
    cause_ = text(pattern, std::forward<Args>(arguments)...);
    return fail(refusal);
  }

  verbs::QueuePair& qp_;
  const Peer& peer_;
  const verbs::KeyTable& keys_;
  const verbs::Domain* domain_;  // on XRC, that of the SRQ which the request names

  // The message in progress.
  bool in_message_ = false;
  wire::Operation operation_{};
  std::uint32_t offset_ = 0;
  wire::Reth target_{};
  Seam seam_;
  std::uint32_t srq_ = 0;

  const Report* report_ = nullptr;
  bool receive_failed_elsewhere_ = false;
  std::string cause_;
};

}  // namespace weft::transport::ib
