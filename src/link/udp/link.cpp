// Opening the link, and the way out.
#include "link/udp/link.hpp"

#include <climits>

#include "base/text.hpp"

namespace weft::link::udp {

using namespace std::chrono_literals;
using transport::Sent;

class Link::Path final : public transport::Path {
 public:
  Path(Link& link, const Destination& to) : link_(link), to_(to) {}

  Sent send(const wire::Run& run, const Segments& payload, Task& retry) override {
    return link_.send(to_, run, payload, retry);
  }
  void yield(bool /*responses*/, Task& retry) override { link_.outlet_.wait(retry); }
  bool lossy() const override { return true; }
  /// A queue pair that stops leaves no ACK behind.
  void recall(wire::Qpn /*owner*/, transport::Recall /*what*/) override { link_.flush(); }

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
  Link& link_;
  Destination to_;
};

Link::Link(Host& host, wire::Slot slot, const local::Prober& prober, Descriptor lane_claim)
    : host_(host),
      lane_(lane_of(slot)),
      outlet_(host),
      listeners_(host_names(), wire::Slot{lane_}, prober),
      own_watch_(host.reactor, [this] { set_hot(true); }),
      common_watch_(host.reactor, [this] { read_all(port_->common); }) {
  if (lane_claim)
    mailbox_.emplace(host, static_cast<Mailbox::Owner&>(*this), std::move(lane_claim));
}

Result<void, SharedPort::Obstacle> Link::open() {
  if (port_) return {};
  if (!mailbox_) {
    return fail(
        SharedPort::Obstacle{text("{} processes on this host had the device open before this one, "
                                  "and no more can share UDP port 4791",
                                  lane_count - 1)});
  }
  // Finding out who is in the way is slow, and a program may ask thousands of times.
  if (obstacle_ && host_.reactor.now() < next_attempt_) return fail(*obstacle_);
  Result<SharedPort, SharedPort::Obstacle> port = SharedPort::join(lane_);
  if (!port) {
    if (port.error().error.is_shortage()) return fail(port.error());
    obstacle_ = port.error();
    next_attempt_ = host_.reactor.now() + 1s;
    return fail(*obstacle_);
  }
  try {
    receiver_.emplace(UINT_MAX);
    side_receiver_.emplace(1);
  } catch (const std::bad_alloc&) {
    return fail(SharedPort::Obstacle{"there is no memory for RoCE v2's buffers", false, {ENOMEM}});
  }
  // What the lane's last owner left unread is for queue pairs that no longer exist.
  constexpr int most_stale_datagrams = 65536;
  for (int count = 0; count < most_stale_datagrams && side_receiver_->read(port->own); ++count) {
    while (!side_receiver_->empty()) side_receiver_->next();
  }
  port_ = std::move(*port);
  if (!common_watch_.start(port_->common) || !own_watch_.start(port_->own)) {
    common_watch_.stop();
    port_.reset();
    return fail(SharedPort::Obstacle{
        "UDP port 4791 cannot be watched: " + errno_text(errno), false, {ENOMEM}});
  }
  return {};
}

Result<local::PortClaim> Link::advertise(const local::Service& service) {
  WEFT_TRY(claim, listeners_.claim(service));
  WEFT_TRY(advertisement, listeners_.advertise(service));
  std::move(advertisement.begin(), advertisement.end(), std::back_inserter(claim));
  return std::move(claim);
}

Result<std::shared_ptr<transport::Path>> Link::connect(const Destination& to) {
  WEFT_CHECK(outlet_.prepare(to.address));
  return {std::make_shared<Path>(*this, to)};
}

Sent Link::send_datagram(const Destination& to, const wire::Run& run, const Segments& payload,
                         Task& retry) {
  if (outlet_.prepare(to.address)) return send(to, run, payload, retry);
  ++host_.counters.send_discards;
  return {Sent::taken, run.length};
}

Sent Link::send(const Destination& to, const wire::Run& run, const Segments& payload, Task& retry) {
  set_hot(true);
  return outlet_.send(to, run, payload, retry);
}

Link::Group::Group(Link& link, Descriptor joined)
    : socket(std::move(joined)),
      watch(link.host_.reactor, [this, &link] { link.read_all(socket); }) {}

Status Link::join_group(const IpAddress& group, std::uint32_t interface_index) {
  WEFT_TRY(socket, open_group_socket(group, interface_index));
  Group& joined = groups_.try_emplace(group, *this, std::move(socket)).first->second;
  return joined.watch.start(joined.socket);
}

void Link::on_newcomer(const Descriptor& newcomer) {
  if (port_) port_->admit(newcomer);
}

}  // namespace weft::link::udp
