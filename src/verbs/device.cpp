#include "verbs/device.hpp"

#include "verbs/queue_pair.hpp"

namespace weft::verbs {

Device::Device(Backend& backend, Port port, wire::Slot slot)
    : backend(backend), port(std::move(port)), slot(slot) {}

void Device::announce(ibv_event_type type) {
  for (Context* context : contexts) context->events().push({type, nullptr});
}

void Device::for_each_sender(const std::function<void(QueuePair&)>& visit) {
  senders.for_each([&](Sender& sender) {
    if (sender.qp.sends().empty()) return sender.unlink();
    visit(sender.qp);
  });
}

Context::Context(Device& device, EventTokens tokens) : device_(device), events_(std::move(tokens)) {
  device_.contexts.push_back(this);
}

Context::~Context() { std::erase(device_.contexts, this); }

}  // namespace weft::verbs
