#include "xrc/server.hpp"

#include "base/unix_socket.hpp"

namespace weft::xrc {

Status Server::listen(wire::Slot slot) {
  if (listeners_.contains(slot)) return {};
  WEFT_TRY(socket, unix_socket::listen(server_name(names_, slot)));
  Listener& listener = listeners_[slot];
  listener.socket = std::move(socket);
  listener.watch.emplace(reactor_, [this, &listener] { accept(listener); });
  listener.pause.emplace(reactor_.timers(), [this, &listener] { accept(listener); });
  const Status watched = listener.watch->start(listener.socket);
  if (!watched) listeners_.erase(slot);
  return watched;
}

void Server::accept(Listener& listener) {
  Result<Descriptor> socket = unix_socket::accept(listener.socket);
  // The caller waits until there is a descriptor for it.
  if ((!socket && socket.error().is_shortage()) || !listener.watch->start(listener.socket)) {
    listener.watch->stop();
    listener.pause->start(std::chrono::milliseconds{10});
  }
  if (!socket) return;
  if (auto line = Line::adopt(std::move(*socket), reactor_, *this)) {
    Caller& caller = callers_[line->get()];
    caller.line = std::move(*line);
  }
}

void Server::on_message(Line& line, const Message& message, std::span<const std::byte> payload) {
  Caller& caller = callers_.at(&line);
  if (message.kind == Message::Kind::errand) return run(caller, message.errand, payload);
  if (message.kind != Message::Kind::order) return on_closed(line);
  Message answer{.kind = Message::Kind::receipt, .target = message.target};
  answer.receipt = {.serial = message.order.serial};
  const Status obeyed = obey(caller, message.target, message.order, answer.receipt.attributes);
  answer.receipt.error = obeyed ? 0 : obeyed.error().value;
  line.send(answer);
}

Status Server::obey(Caller& caller, wire::Qpn target, const Order& order, ibv_qp_attr& attributes) {
  auto held = caller.targets.find(target.value);
  if (order.kind == Order::Kind::open) {
    verbs::QueuePair* const qp = device_.queue_pairs.find(target);
    if (qp == nullptr || qp->xrc_domain() == nullptr || qp->xrc_domain()->file != order.domain)
      return fail(EINVAL);
    held = caller.targets.emplace(target.value, qp->shared_from_this());
  }
  if (held == caller.targets.end()) return fail(EINVAL);
  if (order.kind == Order::Kind::close) {
    caller.targets.erase(held);
    return {};
  }
  verbs::QueuePair& qp = *held->second;
  const verbs::Custody custody(qp);
  if (order.kind == Order::Kind::modify) WEFT_CHECK(qp.modify(order.attributes, order.mask));
  attributes = qp.query();
  return {};
}

void Server::on_closed(Line& line) {
  Caller& caller = callers_.at(&line);
  while (!caller.deputies.empty()) abandon(caller, caller.deputies.begin()->first);
  callers_.erase(&line);
}

void Server::on_target_event(wire::Qpn target, ibv_event_type event) {
  reactor_.defer([=, this] {
    Message message{.kind = Message::Kind::event, .target = target};
    message.event = event;
    for (auto& [line, caller] : callers_) {
      if (caller.targets.contains(target.value)) caller.line->send(message);
    }
  });
}

void Server::on_destroying(const verbs::SharedReceiveQueue& queue) {
  for (auto& [line, caller] : callers_)
    std::erase_if(caller.deputies,
                  [&](const auto& entry) { return &entry.second.queue == &queue; });
}

void Server::on_closing(const verbs::Context& context) {
  for (auto& [line, caller] : callers_) {
    std::erase_if(caller.targets, [&, &line = caller.line](const auto& entry) {
      if (&entry.second->context() != &context) return false;
      Message message{.kind = Message::Kind::event, .target = {entry.first}};
      message.event = IBV_EVENT_QP_FATAL;
      line->send(message);
      return true;
    });
  }
}

}  // namespace weft::xrc
