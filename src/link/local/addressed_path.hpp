// The way to a peer on this host, for a process whose ports have different addresses.
#pragma once

#include "link/local/peer.hpp"

namespace weft::link::local {

/// A QP number alone finds its queue pair here, whereas on hardware it must also be on the device
/// that the address names. So requests carry their addresses, which the short path has no room for.
class AddressedPath final : public transport::Path {
 public:
  AddressedPath(std::shared_ptr<Peer> peer, const wire::Route& route)
      : Path({.direct = peer.get()}), peer_(std::move(peer)), route_(route) {}

  transport::Sent send(const wire::Run& run, const Segments& payload, Task& retry) override {
    return peer_->send(run, payload, wire::is_response(run.operation) ? nullptr : &route_, retry);
  }
  void yield(bool responses, Task& retry) override { peer_->yield(responses, retry); }
  std::string explain_silence(wire::Qpn peer) override { return peer_->explain_silence(peer); }
  void count_users(int change) override { peer_->count_users(change); }

 private:
  std::shared_ptr<Peer> peer_;
  wire::Route route_;
};

}  // namespace weft::link::local
