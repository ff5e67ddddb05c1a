// The start and the end of a connection.
#include "rsocket/stream_socket.hpp"

namespace weft::rs {
namespace {

constexpr std::uint8_t most_retries = 7;  // for RNR, this means for ever

Status set_id_option(rdma_cm_id* id, int name, auto value) {
  return checked(rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value));
}

}  // namespace

Status StreamSocket::make_id() {
  WEFT_TRY(id, service_.make_id(token_));
  if (options_.reuse_address != 0) WEFT_CHECK(set_id_option(id.get(), RDMA_OPTION_ID_REUSEADDR, 1));
  if (family() == AF_INET6)
    WEFT_CHECK(set_id_option(id.get(), RDMA_OPTION_ID_AFONLY, options_.only_ipv6));
  id_ = std::move(id);
  return {};
}

Status StreamSocket::bind(const Address& address) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  return id_ ? fail(EINVAL) : bind_id(address);
}

Status StreamSocket::bind_id(const Address& address) {
  WEFT_CHECK(make_id());
  if (const Status bound = checked(rdma_bind_addr(id_.get(), address.native().get())); !bound) {
    id_.reset();
    // rdma_cm has this errno for a clash with a wildcard.
    return address.is_any() && bound.error().value == EADDRNOTAVAIL ? fail(EADDRINUSE) : bound;
  }
  local_ = Address::from(id_->route.addr.src_storage);
  return {};
}

Result<Address> StreamSocket::local_address() {
  const Lock held(mutex_);
  return local_;
}

Status StreamSocket::connect(const Address& address) {
  Lock held(mutex_);
  WEFT_CHECK(check_open());
  // A program may call again to learn the outcome. librspreload takes any errno but EINPROGRESS for
  // a failure and falls back to TCP, so EISCONN and EALREADY are never given, as in rdma-core.
  if (phase_ == Phase::connected) return {};
  if (phase_ == Phase::listening) return fail(EINVAL);
  WEFT_CHECK(take_error());
  const Patience patience = this->patience(0, options_.send_timeout);
  if (phase_ != Phase::connecting) WEFT_CHECK(start_connecting(address));
  const Status connected = await_connection(held, patience);
  if (!connected && connected.error().value == EAGAIN) return fail(EINPROGRESS);
  return connected;
}

Status StreamSocket::start_connecting(const Address& address) {
  if (!id_) WEFT_CHECK(make_id());
  if (options_.type_of_service != 0) {
    WEFT_CHECK(set_id_option(id_.get(), RDMA_OPTION_ID_TOS,
                             static_cast<std::uint8_t>(options_.type_of_service)));
  }
  WEFT_CHECK(
      checked(rdma_resolve_addr(id_.get(), nullptr, address.native().get(), resolve_timeout_ms)));
  phase_ = Phase::connecting;
  settle();
  return {};
}

void StreamSocket::on_cm_event(CmEvent event) {
  Lock held(mutex_);
  if (phase_ == Phase::listening) {
    if (event.request) on_request(std::move(event));
  } else if (phase_ == Phase::connecting) {
    if (const Status advanced = advance(event); !advanced) {
      release();
      error_ = advanced.error().value;
    }
  } else if (phase_ == Phase::connected && event.type != RDMA_CM_EVENT_ADDR_CHANGE &&
             event.type != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
    hang_up();
  }
  settle();
  if (phase_ == Phase::connecting) return;
  const std::shared_ptr<StreamSocket> listener = std::exchange(listener_, {}).lock();
  const bool established = phase_ == Phase::connected;
  held.unlock();
  if (listener) listener->on_handshake_over(self(), established);
}

Status StreamSocket::advance(const CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) {
    local_ = Address::from(id_->route.addr.src_storage);
    return checked(rdma_resolve_route(id_.get(), resolve_timeout_ms));
  }
  if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
    // iWARP may open the connection with a READ.
    return send_hello(rdma_connect, {.initiator_depth = service_.is_iwarp(), .flow_control = 1});
  }
  if (event.type == RDMA_CM_EVENT_REJECTED) return fail(ECONNREFUSED);
  if (event.type != RDMA_CM_EVENT_ESTABLISHED)
    return fail(event.status < 0 ? -event.status : ECONNRESET);

  const std::optional<Hello> hello = request_ ? request_->hello : event.hello;
  if (!hello || !stream_) return fail(EPROTO);
  request_.reset();
  peer_ = Address::from(id_->route.addr.dst_storage);
  phase_ = Phase::connected;
  stream_->start(*hello);
  schedule_probe();
  return {};
}

Status StreamSocket::send_hello(int (*call)(rdma_cm_id*, rdma_conn_param*),
                                rdma_conn_param terms) try {
  WEFT_TRY(hello, stream_.emplace(*id_, options_, service_.is_iwarp()).open(service_, token_));
  const std::array bytes = hello.encode();
  terms.private_data = bytes.data();
  terms.private_data_len = bytes.size();
  terms.retry_count = terms.rnr_retry_count = most_retries;
  return checked(call(id_.get(), &terms));
} catch (const std::bad_alloc&) {
  return fail(ENOMEM);
}

void StreamSocket::hang_up() {
  rdma_disconnect(id_.get());
  stream_->on_disconnected();
  progress();
}

void StreamSocket::schedule_probe() {
  const bool wanted = options_.keep_alive != 0 && phase_ == Phase::connected;
  service_.set_timer(token_, wanted ? deadline_after({options_.keep_alive_seconds}) : std::nullopt);
}

void StreamSocket::on_timer() {
  const Lock held(mutex_);
  progress();
  if (phase_ == Phase::connected) stream_->probe();
  schedule_probe();
  settle();
}

void StreamSocket::close() {
  Lock held(mutex_);
  closed_ = true;
  const linger lingering = options_.lingering;
  if (phase_ != Phase::connected || (lingering.l_onoff != 0 && lingering.l_linger == 0)) {
    release();
    return settle();
  }
  lingering_ = self();
  progress();
  if (phase_ == Phase::connected) stream_->close();
  // A program may end without a word after this, so it waits even if the socket does not block.
  const Patience patience{
      .deadline =
          deadline_after({lingering.l_onoff != 0 ? lingering.l_linger : closing_time.count()})};
  while (await(held, released, patience).error().value == EINTR) {
  }
}

bool StreamSocket::take_leave() {
  const Lock held(mutex_);
  closed_ = true;
  if (phase_ == Phase::connected) {
    stream_->close();
    progress();
  } else {
    release();
  }
  return phase_ == Phase::idle;
}

void StreamSocket::release() {
  refuse_backlog();
  if (phase_ == Phase::connected) rdma_disconnect(id_.get());
  phase_ = Phase::idle;
  stream_.reset();
  id_.reset();
  lingering_.reset();
}

}  // namespace weft::rs
