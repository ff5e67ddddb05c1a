// What every bridge does: listen, give each client a session, and end sessions one by one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "protocols/bridge/endpoint.hpp"
#include "protocols/bridge/loop.hpp"
#include "protocols/bridge/tcp.hpp"
#include "weft/listener.hpp"

namespace weft::bridge {

class Bridge;

/// The addresses of one client's way through the bridge.
struct Route {
  Address client;
  /// Where it found the bridge. Never a wildcard.
  Address reached;
  /// What the server sees, with port 0. Without one the system chooses.
  std::optional<Address> source;
};

/// One client, and its own connection to the server.
class Session {
 public:
  Session(Bridge& bridge, const Route& route) : bridge_(bridge), route_(route) {}
  Session(Session&&) = delete;
  /// Also how a bridge that stops ends its sessions.
  virtual ~Session() = default;

 protected:
  Loop& loop() const;
  const Address& server() const;
  const Route& route() const { return route_; }

  /// Writes a line that names the client.
  void log(std::string_view message) const;
  /// The session is destroyed once the current callbacks have returned, and others may come until
  /// then. Only the first call counts. A reason is logged; an ordinary end has none.
  void end(std::string_view reason = {});
  bool has_ended() const { return ended_; }

 private:
  Bridge& bridge_;
  Route route_;
  bool ended_ = false;
};

using NewSession = Result<std::unique_ptr<Session>>;

/// Makes a `Kind` from the bridge and the route, and calls its `Status start(Client, More&...)`.
template <class Kind, class Client, class... More>
NewSession start_session(Bridge& bridge, const Route& route, Client client, More&... more) {
  auto session = std::make_unique<Kind>(bridge, route);
  WEFT_CHECK(session->start(std::move(client), more...));
  return std::unique_ptr<Session>(std::move(session));
}

struct Protocol {
  DefaultPorts ports;
  /// For a TCP client of an RDMA server, and the other way round. A failure turns the client away.
  std::function<NewSession(Bridge&, const Route&, UniqueFd socket)> from_tcp;
  std::function<NewSession(Bridge&, const Route&, Request request)> from_rdma;
};

struct BridgeOptions {
  Endpoint listen;
  /// Reached by the scheme that `listen` does not have.
  Address server;
  /// Lends this address to every client, in place of what `choose_source` would allow.
  std::optional<Address> source;
  std::size_t max_clients = 256;
  std::function<void(std::string_view line)> log;
};

class Bridge {
 public:
  Bridge(Loop& loop, Protocol protocol, BridgeOptions options);

  /// Binds the address. The bridge then works while its loop runs.
  Status listen();
  /// A failure, after which the bridge has stopped its loop, means that the RDMA device is gone.
  const Status& status() const { return status_; }
  std::size_t clients() const { return sessions_.size() - ended_.size(); }

 private:
  friend class Session;

  Status watch_listener();
  Status accept();
  void on_listener();
  template <class Start>
  void admit(const Address& client, const Address& reached, const Start& start);
  Result<Route> route_for(const Address& client, const Address& reached) const;
  void log(const Address& client, std::string_view message) const;
  void retire(Session& session);

  Loop& loop_;
  Protocol protocol_;
  BridgeOptions options_;
  Status status_;
  std::optional<TcpListener> tcp_;
  std::optional<Listener> rdma_;
  std::vector<Session*> ended_;
  Watch watch_;
  Timer pause_;
  Timer reaper_;
  std::unordered_map<Session*, std::unique_ptr<Session>> sessions_;
};

}  // namespace weft::bridge
