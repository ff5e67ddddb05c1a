#include "verbs/engine_core.hpp"

#include "verbs/queue_pair.hpp"

namespace weft::verbs {

void EngineCore::for_each_sender(const std::function<void(QueuePair&)>& visit) {
  senders.for_each([&](Sender& sender) {
    if (sender.qp.sends().empty()) return sender.unlink();
    visit(sender.qp);
  });
}

bool EngineCore::has_sends_outstanding() {
  while (!senders.empty() && senders.front().qp.sends().empty()) senders.front().unlink();
  return !senders.empty();
}

Visit::~Visit() {
  try {
    engine_.leader().for_each_member([](EngineCore& member) { member.agenda.run_all(); });
  } catch (const std::bad_alloc&) {
    // What was to be sent is lost, and is sent again.
  }
}

}  // namespace weft::verbs
