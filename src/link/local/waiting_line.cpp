#include "link/local/waiting_line.hpp"

namespace weft::link::local {

void WaitingLine::wait(bool responses, Task& retry, Outbox* outbox) {
  if (!responses) {
    requester_waits_ = true;
    return requesters_.add(retry);
  }
  responder_waits_ = true;
  if (turn_start_ == frames_position(outbox)) {
    // It has found no room, so it is still its turn.
    turn_start_.reset();
    return responders_.add_first(retry);
  }
  if (outbox != nullptr) ++outbox->channel().responders_enlisted;
  responders_.add(retry);
}

void WaitingLine::serve(const std::unique_ptr<Outbox>& outbox) {
  for (requester_waits_ = false; !requesters_.empty() && !requester_waits_;)
    requesters_.run_first();
  for (responder_waits_ = false; !responders_.empty() && !responder_waits_;) {
    turn_start_ = frames_position(outbox.get());
    responders_.run_first();
    if (std::exchange(turn_start_, std::nullopt) && outbox) ++outbox->channel().responders_served;
  }
  if (!responders_.empty() || !outbox) return;
  // Some may have left the line without a turn.
  Channel& channel = outbox->channel();
  if (const std::uint32_t all = channel.responders_enlisted; channel.responders_served != all)
    channel.responders_served = all;
}

}  // namespace weft::link::local
