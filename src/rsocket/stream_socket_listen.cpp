// Listeners. As with TCP, a connection is established before the program accepts it.
#include "rsocket/stream_socket.hpp"

namespace weft::rs {
namespace {

constexpr int largest_backlog = 1024;
// Requests beyond the backlog wait unanswered, which costs no buffers. Any more are rejected.
constexpr std::size_t most_waiting = 1024;

}  // namespace

Status StreamSocket::listen(int backlog) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (phase_ != Phase::idle && phase_ != Phase::listening) return fail(EINVAL);
  if (phase_ == Phase::idle) {
    if (!id_) WEFT_CHECK(bind_id({.family = family()}));
    if (rdma_listen(id_.get(), largest_backlog) != 0)
      return fail(errno == EADDRNOTAVAIL ? EADDRINUSE : errno);
    phase_ = Phase::listening;
  }
  // Linux too takes one more than it is asked to.
  backlog_.limit = std::min<unsigned>(backlog, largest_backlog) + 1;
  answer_waiting();
  settle();
  return {};
}

Result<std::shared_ptr<StreamSocket>> StreamSocket::accept() {
  Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (phase_ == Phase::listening)
    WEFT_CHECK(wait_for(held, readable, patience(0, options_.receive_timeout)));
  if (backlog_.established.empty()) return fail(EINVAL);
  std::shared_ptr<StreamSocket> arrival = std::move(backlog_.established.front());
  backlog_.established.pop_front();
  answer_waiting();
  settle();
  return arrival;
}

void StreamSocket::on_request(CmEvent event) {
  if (!event.hello || backlog_.waiting.size() == most_waiting) {
    rdma_reject(event.request.get(), nullptr, 0);
    return;
  }
  // No other thread knows the new socket yet.
  const auto arrival = make<StreamSocket>(service_, family());
  arrival->id_ = std::move(event.request);
  arrival->id_->context = as_context(arrival->token_);
  arrival->local_ = Address::from(arrival->id_->route.addr.src_storage);
  arrival->options_ = options_;
  arrival->listener_ = self();
  arrival->request_ = std::move(event);
  arrival->phase_ = Phase::connecting;
  backlog_.waiting.push_back(arrival);
  answer_waiting();
}

void StreamSocket::answer_waiting() {
  auto& [limit, waiting, answered, established] = backlog_;
  for (; !waiting.empty() && answered.size() + established.size() < limit; waiting.pop_front()) {
    if (waiting.front()->answer()) answered.push_back(waiting.front());
  }
}

bool StreamSocket::answer() {
  const Lock held(mutex_);
  if (phase_ != Phase::connecting) return false;
  // No rsocket needs more than the one READ with which iWARP may open a connection.
  if (send_hello(rdma_accept, {.responder_resources = request_->responder_resources != 0,
                               .initiator_depth = request_->initiator_depth != 0,
                               .flow_control = 1}))
    return true;
  release();
  return false;
}

void StreamSocket::on_handshake_over(const std::shared_ptr<StreamSocket>& arrival,
                                     bool established) {
  const Lock held(mutex_);
  std::erase(backlog_.waiting, arrival);
  if (std::erase(backlog_.answered, arrival) != 0 && established)
    backlog_.established.push_back(arrival);
  answer_waiting();
  settle();
}

void StreamSocket::refuse_backlog() {
  for (Queue* const queue : {&backlog_.waiting, &backlog_.answered, &backlog_.established}) {
    for (const auto& arrival : *queue) arrival->abort();
    queue->clear();
  }
}

void StreamSocket::abort() {
  const Lock held(mutex_);
  release();
}

}  // namespace weft::rs
