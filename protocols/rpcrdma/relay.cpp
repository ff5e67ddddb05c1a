#include "protocols/rpcrdma/relay.hpp"

#include "protocols/bridge/source.hpp"
#include "protocols/rpcrdma/client.hpp"
#include "protocols/rpcrdma/digest.hpp"
#include "protocols/rpcrdma/greeting.hpp"
#include "protocols/rpcrdma/nfs.hpp"
#include "protocols/rpcrdma/record_relay.hpp"
#include "protocols/rpcrdma/server.hpp"
#include "protocols/rpcrdma/source_port.hpp"

namespace weft::rpcrdma {
namespace {

/// How long the server gets to finish the calls of a client that has gone.
constexpr std::chrono::seconds longest_linger{5};

Status require_bridge(Bytes private_data) {
  if (find_greeting(private_data)) return {};
  return fail("RDMA", EACCES,
              "it may take any client for privileged, and this one's port is not; see --any-port");
}

class TcpClientRelay final : public RecordRelay {
 public:
  using RecordRelay::RecordRelay;

  Status start(UniqueFd client, ClientPorts allowed) {
    Options options = endpoint_options();
    options.source = route().source;
    options.more_private_data = encode(Greeting{
        Digest().add(route().client.to_string()).add(route().reached.to_string()).value()});
    if (allowed == ClientPorts::privileged && route().client.port() >= IPPORT_RESERVED) {
      options.check_peer = require_bridge;
    }
    WEFT_TRY(endpoint, Client::create(server(), options));
    WEFT_CHECK(adopt(std::move(endpoint)));
    return socket().adopt(std::move(client));
  }

 private:
  /// The server hears of a client at its first message.
  bool is_due() const override { return has_spoken_; }
  void on_record(Bytes /*message*/) override { has_spoken_ = true; }
  Result<bool> admit(Bytes /*message*/) override { return true; }
  void on_socket_failure(const Error& error) override { end(about_client(error)); }
  void on_link_failure(const Error& error) override { end(about_server(error)); }

  bool has_spoken_ = false;
};

class RdmaClientRelay final : public RecordRelay {
 public:
  using RecordRelay::RecordRelay;

  Status start(Request client, PortTable& ports) {
    Digest identity;
    identity.add(route().client.host()).add(route().reached.to_string());
    if (const auto greeting = find_greeting(client.private_data())) identity.add(greeting->client);
    port_.emplace(ports, identity.value(),
                  SourcePort::Actions{[this](std::uint16_t port) { return connect_from(port); },
                                      [this] { close_socket(); }, [this] { waker_.start_now(); }});
    Options options = endpoint_options();
    options.more_private_data = encode(Greeting{});
    WEFT_TRY(endpoint, Server::create(std::move(client), options));
    WEFT_CHECK(adopt(std::move(endpoint)));
    return port_->open();
  }

 private:
  Status connect_from(std::uint16_t port) {
    // Or the socket would connect to itself while the server is down.
    if (port == server().port()) return fail("bind", EADDRINUSE);
    const Address source = route().source.value_or(bridge::wildcard_like(server()));
    WEFT_CHECK(socket().connect(server(), source.with_port(port)));
    // An ordinary close, even at this process's death, would keep the port for a minute.
    socket().set_reset_on_close(true);
    return {};
  }

  /// The client is accepted once the server has answered, and otherwise rejected.
  bool is_due() const override { return socket().is_connected(); }

  void on_record(Bytes message) override {
    const Result<Envelope> envelope = parse_envelope(message);
    if (envelope && envelope->direction == Direction::reply) port_->finish(envelope->xid);
  }

  Result<bool> admit(Bytes message) override {
    WEFT_TRY(envelope, parse_envelope(message));
    if (envelope.direction == Direction::call) return port_->admit(message);
    if (!port_->is_open()) WEFT_CHECK(port_->open());
    return true;
  }

  void on_idle() override {
    if (linger_.is_running() && !port_->has_unanswered()) return end();
    if (has_started()) port_->settle();
  }

  void on_socket_failure(const Error& error) override {
    end(linger_.is_running() ? std::string() : about_server(error));
  }

  /// A server drops the repetition of a call that is still running, and answers only on the old
  /// connection. So that stays, and holds the repetition back, until the reply is in the cache.
  void on_link_failure(const Error& error) override {
    if (const std::string reason = about_client(error); !reason.empty()) log(reason);
    for (const std::uint32_t xid : drop_link()) port_->finish(xid);
    linger_.start(longest_linger);
    on_idle();
  }

  /// If another session wants the port, this one's client may have left without a word.
  bridge::Timer waker_{loop(), [this] {
                         probe();
                         pump();
                       }};
  bridge::Timer linger_{loop(), [this] { end(); }};
  std::optional<SourcePort> port_;
};

}  // namespace

bridge::Protocol bridge_protocol(ClientPorts allowed) {
  return {
      .ports = {.tcp = nfs_tcp_port, .rdma = nfs_rdma_port},
      .from_tcp =
          [allowed](bridge::Bridge& owner, const bridge::Route& route, UniqueFd client) {
            return bridge::start_session<TcpClientRelay>(owner, route, std::move(client), allowed);
          },
      .from_rdma =
          [ports = std::make_shared<PortTable>()](bridge::Bridge& owner, const bridge::Route& route,
                                                  Request client) {
            return bridge::start_session<RdmaClientRelay>(owner, route, std::move(client), *ports);
          }};
}

}  // namespace weft::rpcrdma
