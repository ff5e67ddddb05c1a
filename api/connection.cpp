// Making a connection, and its calls that block.
#include <sys/timerfd.h>

#include <algorithm>

#include "connection_state.hpp"
#include "timers.hpp"

namespace weft::inline v1 {
namespace detail {
namespace {

Result<Domain> choose_domain(const Address& address, const ConnectionOptions& options,
                             const RequestState* request) {
  if (options.domain != nullptr) return Internals::share(*options.domain);
  if (const auto* const shared = options.queues.shared_receives) {
    return Internals::share(Internals::state(*shared).domain);
  }
  if (const auto* const completions = options.queues.completions) {
    return Internals::share(completions->domain());
  }
  if (request != nullptr) return Domain::create(request->device);
  const bool has_source = options.source && !options.source->is_wildcard();
  return Domain::for_address(has_source ? *options.source : address);
}

ConnectionState& state_of(const Connection& connection) {
  return static_cast<ConnectionState&>(Internals::state(connection));
}

}  // namespace

Result<Connection> ConnectionState::make(const Address& address, const ConnectionOptions& options,
                                         RequestState* request) {
  constexpr const char* call = "Connection::prepare";
  WEFT_CHECK(check_retries(call, options.retry_count, options.rnr_retry_count));
  WEFT_CHECK(check_private_data(call, options.private_data));
  WEFT_TRY(domain, choose_domain(address, options, request));
  WEFT_TRY(plan, QueuePlan::make(domain, options.queues));
  auto state = std::make_shared<ConnectionState>(std::move(plan), options);
  state->peer = address;
  WEFT_CHECK(state->open(options, request));
  return Connection(std::move(state));
}

ConnectionState::ConnectionState(QueuePlan plan, const ConnectionOptions& options)
    : QueuePairState(std::move(plan), IBV_QPT_RC),
      private_data(options.private_data.begin(), options.private_data.end()),
      options_(options) {
  keeps_receives = true;
}

Status ConnectionState::open(const ConnectionOptions& options, RequestState* request) {
  WEFT_CHECK(reserve());
  WEFT_CHECK(
      adopt(timer_, "timerfd_create", timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)));
  WEFT_CHECK(queue.watch(timer_.number(), *this));
  if (options.receive_size != 0 && own_receives.depth() != 0) {
    WEFT_TRY(pool, domain.create_pool(own_receives.depth(), options.receive_size));
    pool_ = std::move(pool);
  }
  const Capabilities& device = domain.device().capabilities();
  // rdma_cm takes 255 for "the most".
  const ReadDepths allowed = request != nullptr ? request->reads : ReadDepths{254, 254};
  reads.outgoing = std::min<std::uint32_t>(
      {options.reads.outgoing, allowed.outgoing, device.max_outgoing_reads});
  reads.incoming = std::min<std::uint32_t>(
      {options.reads.incoming, allowed.incoming, device.max_incoming_reads});
  if (request == nullptr) return {};
  passive_ = true;
  id = std::move(request->id);
  local = request->local;
  peer_private_data = request->private_data;
  return {};
}

Result<std::size_t> ConnectionState::replenish() {
  const std::size_t count = pool_ ? std::min(pool_->available(), own_receives.room()) : 0;
  for (std::size_t posted = 0; posted < count; ++posted) {
    WEFT_TRY(slot, receive(*pool_->take(), 0));
    slot->silent = true;
  }
  return count;
}

Status ConnectionState::prepare_to_receive() { return replenish().status(); }

Status ConnectionState::wait_until_established(Deadline deadline) {
  constexpr const char* call = "Connection::wait_until_established";
  if (state == State::prepared) return fail(call, ENOTCONN, "it has not been started");
  if (!queue.wait_until([&] { return state != State::connecting; }, deadline)) {
    WEFT_CHECK(queue.health);
    return fail(call, ETIMEDOUT, "still connecting at the deadline");
  }
  // A connection that has already ended again may still have messages to read.
  const bool was_established = connected_notice_.stage == Slot::Stage::done;
  if (was_established) queue.discard(connected_notice_);
  if (was_established || state == State::established) {
    if (state != State::closed && closed_notice_.stage == Slot::Stage::done) {
      queue.discard(closed_notice_);
    }
    return {};
  }
  if (closed_notice_.stage == Slot::Stage::done) queue.discard(closed_notice_);
  return fail(ended);
}

Status ConnectionState::close(Deadline deadline) {
  const auto is_sent = [&] { return sends.posted.empty() || !can_send; };
  queue.wait_until([&] { return awaited_sends_ == 0 || !can_send; }, deadline);
  if (!is_sent()) {
    // Only a later completion can tell that unsignalled requests have gone. An empty WRITE needs
    // no key, and the peer's program does not see it.
    ibv_send_wr marker{.opcode = IBV_WR_RDMA_WRITE};
    if (const auto slot = post_local(marker, Operation::write, 0)) {
      (*slot)->silent = true;
      closing_marker_ = (*slot)->id;
    }
  }
  const bool sent = queue.wait_until(is_sent, deadline);
  disconnect();
  if (!queue.wait_until([&] { return state == State::closed; }, deadline)) end_attempt();
  if (!sent) return fail("Connection::close", ETIMEDOUT, "requests were still in flight");
  if (reason.code == ESHUTDOWN || (reason.code == ECONNRESET && !send_failed_)) return {};
  return fail(reason);
}

}  // namespace detail

using detail::state_of;

Result<Connection> Connection::prepare(const Address& server, const ConnectionOptions& options) {
  return detail::ConnectionState::make(server, options, nullptr);
}

Status Connection::start() { return state_of(*this).start(); }
Status Connection::wait_until_established(Deadline deadline) {
  return state_of(*this).wait_until_established(deadline);
}
Status Connection::reconnect(Backoff backoff) { return state_of(*this).reconnect(backoff); }
void Connection::disconnect() { state_of(*this).disconnect(); }
Status Connection::close(Deadline deadline) { return state_of(*this).close(deadline); }
Result<std::size_t> Connection::replenish() { return state_of(*this).replenish(); }
Connection::State Connection::state() const { return state_of(*this).state; }
const Error& Connection::reason() const { return state_of(*this).reason; }

Status Connection::set_private_data(std::span<const std::byte> data) {
  WEFT_CHECK(detail::check_private_data("Connection::set_private_data", data));
  state_of(*this).private_data.assign(data.begin(), data.end());
  return {};
}

std::span<const std::byte> Connection::peer_private_data() const {
  return state_of(*this).peer_private_data;
}
ReadDepths Connection::read_depths() const { return state_of(*this).reads; }
const Address& Connection::local_address() const { return state_of(*this).local; }
const Address& Connection::peer_address() const { return state_of(*this).peer; }
rdma_cm_id* Connection::native_id() const { return state_of(*this).id.get(); }

Result<Connection> connect(const Address& server, const ConnectionOptions& options) {
  WEFT_TRY(connection, Connection::prepare(server, options));
  WEFT_CHECK(connection.start());
  WEFT_CHECK(connection.wait_until_established());
  return std::move(connection);
}

}  // namespace weft::inline v1
