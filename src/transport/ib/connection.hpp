// A connected queue pair (RC, UC or XRC): a requester and a responder on one path.
#pragma once

#include "transport/ib/endpoint.hpp"
#include "transport/ib/relay.hpp"
#include "transport/ib/requester.hpp"

namespace weft::transport::ib {

class Connection final : public Endpoint {
 public:
  Connection(verbs::QueuePair& qp, Timers& timers, Network& network, Turns& turns,
             std::shared_ptr<Path> path);

  void on_modified(int mask) override;
  // These two begin with the short path, and are in its file.
  [[gnu::flatten, gnu::noinline]] void transmit() override;
  [[gnu::flatten]] int post(verbs::QueuePair& qp, const ibv_send_wr& request) noexcept override;
  void report(ibv_qp_attr& attributes) const override;
  bool sending() const override { return requester_.busy(); }
  verbs::Wait wait() const override { return requester_.wait(); }
  Duration patience() override { return requester_.may_finish() ? longest_settling : Duration{}; }
  void stop() override;
  Drop receive(const wire::Run& run, Payload payload, const wire::Route* route) override;
  /// Asks the network for its path again. What was on its way may be lost.
  void reroute();
  /// Null unless it is an XRC target whose domain other processes may be part of.
  Relay* relay() const { return relay_.get(); }

 private:
  friend class ShortPath;

  void recall(Recall what);
  Drop deliver(const wire::Run& run, Payload payload);

  verbs::QueuePair& qp_;
  Timers& timers_;
  Network& network_;
  Turns& turns_;
  Peer peer_;
  Requester requester_;
  Responder responder_;
  std::unique_ptr<Relay> relay_;
  bool stopped_ = false;
};

}  // namespace weft::transport::ib
