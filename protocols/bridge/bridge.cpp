#include "protocols/bridge/bridge.hpp"

#include "protocols/bridge/source.hpp"

namespace weft::bridge {
namespace {

/// A listener that lacks descriptors or memory stays readable, and would spin without this.
constexpr std::chrono::milliseconds pause_after_failure{250};

}  // namespace

Loop& Session::loop() const { return bridge_.loop_; }
const Address& Session::server() const { return bridge_.options_.server; }
void Session::log(std::string_view message) const { bridge_.log(route_.client, message); }

void Session::end(std::string_view reason) {
  if (std::exchange(ended_, true)) return;
  if (!reason.empty()) log(reason);
  bridge_.retire(*this);
}

Bridge::Bridge(Loop& loop, Protocol protocol, BridgeOptions options)
    : loop_(loop),
      protocol_(std::move(protocol)),
      options_(std::move(options)),
      watch_(loop, [this] { on_listener(); }),
      pause_(loop,
             [this] {
               if (!watch_listener()) pause_.start(pause_after_failure);
             }),
      reaper_(loop, [this] {
        for (Session* const session : std::exchange(ended_, {})) sessions_.erase(session);
      }) {}

Status Bridge::listen() {
  if (options_.listen.scheme == Scheme::tcp) {
    WEFT_TRY(listener, TcpListener::listen(options_.listen.address));
    tcp_ = std::move(listener);
  } else {
    WEFT_TRY(listener, weft::listen(options_.listen.address, {.backlog = 1024}));
    rdma_ = std::move(listener);
  }
  return watch_listener();
}

Status Bridge::watch_listener() { return watch_.start(tcp_ ? tcp_->fd() : rdma_->fd()); }

void Bridge::on_listener() {
  const Status accepted = accept();
  if (accepted) return;
  watch_.stop();
  if (accepted.error().code == ENODEV) {
    status_ = accepted;
    loop_.stop();
    return;
  }
  options_.log("cannot accept a client: " + accepted.error().message());
  pause_.start(pause_after_failure);
}

Status Bridge::accept() {
  if (tcp_) {
    WEFT_TRY(client, tcp_->poll());
    if (!client) return {};
    admit(client->address, client->reached, [&](const Route& route) {
      return protocol_.from_tcp(*this, route, std::move(client->socket));
    });
  } else {
    WEFT_TRY(request, rdma_->poll());
    if (!request) return {};
    admit(
        unmapped(request->peer_address()), unmapped(request->local_address()),
        [&](const Route& route) { return protocol_.from_rdma(*this, route, std::move(*request)); });
  }
  return {};
}

Result<Route> Bridge::route_for(const Address& client, const Address& reached) const {
  if (options_.source) return Route{client, reached, options_.source};
  WEFT_TRY(source, choose_source(client, reached, options_.server));
  return Route{client, reached, source};
}

template <class Start>
void Bridge::admit(const Address& client, const Address& reached, const Start& start) {
  if (clients() >= options_.max_clients) {
    log(client, "refused: --max-clients is " + std::to_string(options_.max_clients));
    return;
  }
  const Result<Route> route = route_for(client, reached);
  NewSession session = route ? start(*route) : fail(route.error());
  if (!session) {
    // A session that failed to start is gone, even if it had asked to end.
    std::erase_if(ended_, [this](Session* ended) { return !sessions_.contains(ended); });
    log(client, "refused: " + session.error().message());
    return;
  }
  Session* const key = session->get();
  sessions_.emplace(key, std::move(*session));
}

void Bridge::log(const Address& client, std::string_view message) const {
  options_.log("client " + client.to_string() + ": " + std::string(message));
}

void Bridge::retire(Session& session) {
  ended_.push_back(&session);
  reaper_.start_now();
}

}  // namespace weft::bridge
