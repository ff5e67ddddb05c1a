// The way out.
#include "link/udp/link.hpp"

#include "base/text.hpp"

namespace weft::link::udp {

using transport::Sent;

class Link::Path final : public transport::Path {
 public:
  Path(Link& link, const Destination& to)
      : transport::Path({.lossy = true}), link_(link), to_(to) {}

  Sent send(const wire::Run& run, const Segments& payload, Task& retry) override {
    if (!wire::is_response(run.operation)) return link_.send(to_, run, payload, retry);
    return respond(run, payload, retry);
  }
  void yield(bool /*responses*/, Task& retry) override { link_.outlet_.wait(retry); }
  /// A queue pair that stops leaves no ACK behind.
  void count_users(int change) override {
    link_.flush();
    if (change < 0) note_.clear();
  }
  void deputize(const transport::Standing& standing) override {
    link_.port_.keeper().entrust(
        note_, Ledger::Kind::queue_pair,
        {to_, standing.own_qp, standing.peer_qp, standing.service, standing.is_patient},
        standing.expected);
  }

  std::string explain_silence(wire::Qpn /*peer*/) override {
    const std::string address = to_.address.to_string();
    const int refusal = link_.outlet_.refusal_for(to_.address);
    if (refusal == EMSGSIZE)
      return text("path_mtu is too large for the network to GID {}", address);
    if (refusal != 0)
      return text("packets cannot be sent to GID {}: {}", address, errno_text(refusal));
    return text(
        "nothing came back from GID {} over UDP port 4791. Check that GID, dest_qp_num, that the "
        "peer is alive and in RTR, and firewalls",
        address);
  }

 private:
  [[gnu::noinline]] Sent respond(const wire::Run& run, const Segments& payload, Task& retry) {
    const bool held = run.operation == wire::Operation::acknowledge && run.syndrome.is_ack() &&
                      note_ && link_.port_.keeper().is_running() &&
                      link_.outlet_.hold(to_, run, note_.entry()->owes_ack);
    const Sent sent = held ? Sent{Sent::taken} : link_.send(to_, run, payload, retry);
    if (sent.outcome == Sent::taken) note_.advance(run, sent.length);
    return sent;
  }

  Link& link_;
  Destination to_;
  LedgerBook::Note note_;
};

Link::Link(Host& host, verbs::EngineCore& engine, Port& port, transport::Turns& turns)
    : host_(host), engine_(engine), port_(port), turns_(turns), outlet_(host) {
  port_.add_link();
}

void Link::prepare_to_read() {
  const Hold held(engine_.mutex());
  if (!receiver_) receiver_.emplace(UINT_MAX);
}

Result<std::shared_ptr<transport::Path>> Link::connect(const Destination& to) {
  try {
    prepare_to_read();
  } catch (const std::bad_alloc&) {
    return fail(ENOMEM);
  }
  WEFT_CHECK(outlet_.prepare(to.address, to.source));
  return {std::make_shared<Path>(*this, to)};
}

Sent Link::send_datagram(const Destination& to, const wire::Run& run, const Segments& payload,
                         Task& retry) {
  if (outlet_.prepare(to.address, to.source)) return send(to, run, payload, retry);
  ++host_.counters.send_discards;
  return {Sent::taken, run.length};
}

Sent Link::send(const Destination& to, const wire::Run& run, const Segments& payload, Task& retry) {
  set_hot(true);
  moved_ += run.length;
  return outlet_.send(to, run, payload, retry);
}

}  // namespace weft::link::udp
