// A session that joins one TCP socket to one RDMA link, whichever of them leads to the client.
#pragma once

#include <optional>
#include <string>

#include "protocols/bridge/bridge.hpp"
#include "protocols/bridge/prober.hpp"

namespace weft::bridge {

/// `Link` has `connect(Address, {.source})` and `accept(Request)`, which do not block, `process()`,
/// to be called when its `fd()` is readable, and `probe()`.
template <class Link>
class Relay : public Session {
 public:
  using Session::Session;

  Status start(UniqueFd client) {
    client_is_tcp_ = true;
    WEFT_CHECK(socket_.adopt(std::move(client)));
    return adopt(Link::connect(server(), {.source = route().source}));
  }
  Status start(Request client) {
    WEFT_CHECK(adopt(Link::accept(std::move(client))));
    return socket_.connect(server(), route().source);
  }

 protected:
  /// Does all that can be done now. It is called after every event, until the session ends.
  virtual void pump() = 0;

  Link& link() { return *link_; }
  TcpSocket& socket() { return socket_; }
  bool client_is_tcp() const { return client_is_tcp_; }

  /// For when one side is gone. Ends the session once what that side had sent is `delivered`, or
  /// after a while if the other side does not take it. The first reason counts.
  void wind_down(std::string reason, bool delivered) {
    if (!linger_.is_running()) {
      reason_ = std::move(reason);
      linger_.start(std::chrono::seconds(10));
    }
    if (delivered) end(reason_);
  }

  /// Reasons that say which side failed.
  std::string about_socket(const std::string& what) const { return about(client_is_tcp_, what); }
  std::string about_link(const std::string& what) const { return about(!client_is_tcp_, what); }

 private:
  std::string about(bool client, const std::string& what) const {
    return client ? what : "server " + server().to_string() + ": " + what;
  }
  Status adopt(Result<Link> made) {
    WEFT_CHECK(made);
    link_.emplace(std::move(*made));
    return watch_.start(link_->fd());
  }
  void on_event() {
    if (!has_ended()) pump();
  }

  bool client_is_tcp_ = false;
  std::string reason_;
  std::optional<Link> link_;
  Watch watch_{loop(), [this] {
                 link_->process();
                 on_event();
               }};
  Prober prober_{loop(), [this] {
                   link_->probe();
                   on_event();
                 }};
  TcpSocket socket_{loop(), [this] {
                      prober_.note_activity();
                      on_event();
                    }};
  Timer linger_{loop(), [this] { end(reason_); }};
};

/// The protocol whose sessions are all of one class.
template <class Kind>
Protocol relay_protocol(DefaultPorts ports = {}) {
  return {ports, start_session<Kind, UniqueFd>, start_session<Kind, Request>};
}

}  // namespace weft::bridge
