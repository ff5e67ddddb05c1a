// A UD queue pair.
#pragma once

#include "transport/ib/endpoint.hpp"

namespace weft::transport::ib {

class DatagramEndpoint final : public Endpoint {
 public:
  DatagramEndpoint(verbs::QueuePair& qp, Network& network)
      : qp_(qp), network_(network), retry_([this] { transmit(); }) {}

  void on_modified(int mask) override;
  void transmit() override;
  void report(ibv_qp_attr& attributes) const override { attributes.sq_psn = psn_.value; }
  bool sending() const override { return false; }
  Duration patience() override { return retry_.linked() ? longest_settling : Duration{}; }
  void stop() override { retry_.unlink(); }
  Drop receive(const wire::Run& run, Payload payload, const wire::Route* route) override;

 private:
  bool send_oldest();
  void deliver(const wire::Run& run, Payload payload, const wire::Route& route);

  verbs::QueuePair& qp_;
  Network& network_;
  Task retry_;
  wire::Psn psn_{};
};

}  // namespace weft::transport::ib
