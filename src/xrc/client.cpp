#include "xrc/client.hpp"

#include "base/unix_socket.hpp"
#include "inspect/explain.hpp"
#include "transport/ib/connection.hpp"
#include "xrc/server.hpp"

namespace weft::xrc {

ForeignTarget::ForeignTarget(Client& client, verbs::XrcDomain& domain, wire::Qpn number)
    : QueuePair(domain.context(),
                {.type = IBV_QPT_XRC_RECV, .xrc_domain = &domain, .stands_for = number},
                domain.device().engines.first()),
      client_(client) {
  client_.handles_.push_back(this);
}

ForeignTarget::~ForeignTarget() {
  std::erase(client_.handles_, this);
  try {
    if (is_open_) (void)client_.send(number(), {.kind = Order::Kind::close});
  } catch (const std::bad_alloc&) {
    // The target then lives as long as this process does.
  }
}

Status ForeignTarget::order(Order::Kind kind, Lock& held, const ibv_qp_attr& attributes, int mask) {
  if (!is_open_ && kind != Order::Kind::open) {
    // Its process has gone.
    return kind == Order::Kind::query ? Status{} : weft::fail(EINVAL);
  }
  WEFT_TRY(answer, client_.send(number(), {kind, 0, *xrc_domain()->file, mask, attributes}));
  is_open_ = true;
  constexpr std::chrono::seconds patience{10};
  for (const Instant give_up = Clock::now() + patience; !*answer;) {
    if (Clock::now() >= give_up) {
      return inspect::refuse(ETIMEDOUT, "the process that made QP {:#x} does not answer",
                             number().value);
    }
    client_.answered_.wait(held, client_.answered_.ticket(), std::chrono::milliseconds{100});
  }
  const Receipt& receipt = **answer;
  if (receipt.error != 0 && kind == Order::Kind::open) is_open_ = false;
  if (receipt.error != 0) return weft::fail(receipt.error);
  const verbs::Custody custody(*this);
  mirror(receipt.attributes);
  return {};
}

Result<Client::Callee*> Client::dial(wire::Slot slot) {
  if (const auto known = callees_.find(slot); known != callees_.end()) return &known->second;
  WEFT_TRY(socket, unix_socket::open(SOCK_SEQPACKET));
  WEFT_CHECK(unix_socket::connect(socket, server_name(names_, slot)));
  WEFT_TRY(line, Line::adopt(std::move(socket), reactor_, *this));
  return &callees_.emplace(slot, Callee{std::move(line)}).first->second;
}

Result<Client::Answer> Client::send(wire::Qpn target, Order order) {
  WEFT_TRY(callee, dial(target.slot()));
  Message message{.kind = Message::Kind::order, .target = target};
  message.order = order;
  message.order.serial = ++last_serial_;
  const Answer answer = std::make_shared<Answer::element_type>();
  callee->orders.emplace(last_serial_, answer);
  callee->line->send(message);
  return answer;
}

void Client::carry(const transport::Errand& errand, std::vector<std::byte> payload) {
  reactor_.defer([this, errand, payload = std::move(payload)] {
    const wire::Qpn target = errand.run.dest_qp;
    const Result<Callee*> callee = dial(wire::Qpn{errand.run.srq}.slot());
    if (!callee) {
      return refuse_errand(target, errand.serial,
                           text("a request names SRQ {:#x}, whose process cannot be reached: {}",
                                errand.run.srq, errno_text(callee.error().value)));
    }
    if (errand.kind != transport::Errand::Kind::abandon)
      (*callee)->errands.emplace(errand.serial, target);
    Message message{.kind = Message::Kind::errand, .target = target};
    message.errand = errand;
    (*callee)->line->send(message, payload);
  });
}

std::map<wire::Slot, Client::Callee>::iterator Client::find(const Line& line) {
  return std::ranges::find_if(callees_,
                              [&](const auto& entry) { return entry.second.line.get() == &line; });
}

void Client::on_message(Line& line, const Message& message, std::span<const std::byte> payload) {
  Callee& callee = find(line)->second;
  if (message.kind == Message::Kind::report) {
    if (auto errand = callee.errands.extract(message.report.serial))
      deliver(errand.mapped(), message.report, payload);
  } else if (message.kind == Message::Kind::receipt) {
    if (auto order = callee.orders.extract(message.receipt.serial))
      *order.mapped() = message.receipt;
    answered_.notify_all();
  } else if (message.kind == Message::Kind::event) {
    for (ForeignTarget* const handle : handles_) {
      if (handle->number() == message.target) announce(*handle, message.event);
    }
  } else {
    on_closed(line);
  }
}

void Client::on_closed(Line& line) {
  const auto gone = callees_.extract(find(line));
  for (const auto& [serial, target] : gone.mapped().errands)
    refuse_errand(target, serial, "a request names an SRQ whose process has gone");
  for (const auto& [serial, answer] : gone.mapped().orders) *answer = Receipt{serial, EINVAL};
  answered_.notify_all();
  for (ForeignTarget* const handle : handles_) {
    if (handle->number().slot() == gone.key()) announce(*handle, IBV_EVENT_QP_FATAL);
  }
}

void Client::announce(ForeignTarget& handle, ibv_event_type event) {
  if (!handle.is_open_) return;
  const verbs::Custody custody(handle);
  if (event == IBV_EVENT_QP_FATAL) {
    handle.is_open_ = false;
    return handle.fail(event, "the process that made this XRC target has closed the device");
  }
  handle.announce(event);
}

void Client::refuse_errand(wire::Qpn target, std::uint32_t serial, std::string_view cause) {
  constexpr auto refusal = static_cast<std::uint32_t>(transport::ib::Refusal::invalid_request);
  deliver(target, {serial, refusal + 1}, std::as_bytes(std::span(cause)));
}

void Client::deliver(wire::Qpn target, const transport::Report& report,
                     std::span<const std::byte> bytes) {
  verbs::QueuePair* const qp = device_.queue_pairs.find(target);
  if (qp == nullptr || qp->type() != IBV_QPT_XRC_RECV) return;
  const verbs::Visit visit(qp->engine());
  if (!qp->accepts_packets()) return;
  if (auto* const relay = static_cast<transport::ib::Connection*>(qp->transport())->relay())
    relay->on_report(report, bytes);
}

}  // namespace weft::xrc
