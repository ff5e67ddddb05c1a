#include "link/udp/outlet.hpp"

namespace weft::link::udp {

using namespace std::chrono_literals;
using transport::Sent;

Outlet::Outlet(Host& host)
    : host_(host),
      flush_([this] { flush(); }),
      retry_full_socket_(host.timers, [this] { resume(); }) {}

// The buffer cannot come from the reserve, and a datagram that needs it is already posted.
Status Outlet::prepare(const IpAddress& destination,
                       const std::optional<IpAddress>& usual_source) try {
  std::unique_ptr<Sender>& sender = sender_for(destination);
  if (sender) return {};
  const IpAddress any = any_address(destination.is_v4() ? AF_INET : AF_INET6);
  const bool loop_multicast = host_.settings.wire == Wire::roce;
  Result<SendingSocket> socket = open_sending_socket({usual_source.value_or(any)}, loop_multicast);
  // The address may be gone, or mean nothing without its interface.
  if (!socket && usual_source && !socket.error().is_shortage())
    socket = open_sending_socket({any}, loop_multicast);
  if (!socket) return fail(socket.error());
  sender = std::make_unique<Sender>(host_, std::move(*socket));
  return {};
} catch (const std::bad_alloc&) {
  return fail(ENOMEM);
}

Sent Outlet::send(const Destination& to, const wire::Run& run, const Segments& payload,
                  Task& retry) {
  unsent_ = true;
  const Sent sent = acks_added_ != acks_.size() && !wire::is_response(run.operation)
                        ? add_behind_acks(to, run, payload)
                        : sender_for(to.address)->add(to, run, payload);
  if (may_hold_ && run.has(wire::Run::deep_in_flight) && sent.outcome == Sent::taken) {
    holds_requests_ = true;
  } else {
    host_.agenda.add(flush_);
  }
  if (sent.outcome == Sent::blocked) wait(retry);
  return sent;
}

bool Outlet::hold(const Destination& to, const wire::Run& ack, std::atomic<std::uint8_t>& owed) {
  if (!may_hold_ || acks_.full()) return false;
  owed.store(1, std::memory_order_relaxed);
  acks_.push_back({to, ack, &owed});
  unsent_ = true;
  return true;
}

Sent Outlet::add_behind_acks(const Destination& to, const wire::Run& run, const Segments& payload) {
  Sender& sender = *sender_for(to.address);
  const HeldAck& ack = acks_.back();
  const bool may_pair = acks_added_ + 1 == acks_.size() && ack.to == to && sender.empty() &&
                        run.length != 0 && run.length <= run.mtu;
  const bool pairs = may_pair && paired_with_ == to.address;
  if (!pairs && !add_acks()) return {Sent::blocked};
  const Sent sent = sender.add(to, run, payload);
  if (pairs) {
    paired_with_.reset();
    add_acks();
  } else if (may_pair && answers_++ == 0) {
    sender.add(to, ack.run, Segments{});
  }
  return sent;
}

// A held ACK may follow a newer response. The requester then takes it for a duplicate.
bool Outlet::add_acks() {
  for (; acks_added_ != acks_.size(); ++acks_added_) {
    const HeldAck& ack = acks_[acks_added_];
    if (sender_for(ack.to.address)->add(ack.to, ack.run, Segments{}).outcome != Sent::taken)
      return false;
  }
  return true;
}

void Outlet::wait(Task& retry) {
  waiters_.add(retry);
  turn_over_ = true;
  host_.on_backlog();
}

void Outlet::flush() {
  if (!unsent_) return;
  socket_full_ = !add_acks();
  for (const std::unique_ptr<Sender>& sender : senders_) {
    if (sender && !sender->flush()) socket_full_ = true;
  }
  for (; !socket_full_ && !acks_.empty(); acks_.pop_front(), --acks_added_)
    acks_.front().owed->store(0, std::memory_order_relaxed);
  unsent_ = socket_full_;
  holds_requests_ = false;
  if (socket_full_ && !retry_full_socket_.running()) retry_full_socket_.start(100us);
}

bool Outlet::resume() {
  flush();
  if (socket_full_ || waiters_.empty()) return false;
  turn_over_ = false;
  while (!waiters_.empty() && !turn_over_) waiters_.run_first();
  host_.agenda.run_all();
  return true;
}

}  // namespace weft::link::udp
