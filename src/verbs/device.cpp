#include "verbs/device.hpp"

namespace weft::verbs {

Device::Device(Backend& backend, Locks& locks, Port port, wire::Slot slot)
    : backend(backend), locks(locks), port(std::move(port)), slot(slot) {}

void Device::announce(ibv_event_type type) {
  for (Context* context : contexts) context->events().push({type, nullptr});
}

Context::Context(Device& device, EventTokens tokens)
    : device_(device), events_(std::move(tokens), device.locks.events) {
  device_.contexts.push_back(this);
}

Context::~Context() { std::erase(device_.contexts, this); }

}  // namespace weft::verbs
