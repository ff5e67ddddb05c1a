// The senders that wait for room in a channel, and whose turn it is.
#pragma once

#include "link/local/outbox.hpp"

namespace weft::link::local {

/// `outbox` may be null in every call.
class WaitingLine : Pinned {
 public:
  bool empty() const { return requesters_.empty() && responders_.empty(); }
  void wait(bool responses, Task& retry, Outbox* outbox);
  /// Gives them turns until one of each kind has to wait again.
  void serve(const std::unique_ptr<Outbox>& outbox);

 private:
  TaskList requesters_;
  TaskList responders_;
  bool requester_waits_ = false;
  bool responder_waits_ = false;
  /// During a responder's turn, where the rings stood when it began.
  std::optional<std::uint32_t> turn_start_;
};

inline std::uint32_t frames_position(const Outbox* outbox) {
  return outbox != nullptr ? outbox->frames_position() : 0;
}

}  // namespace weft::link::local
