// Ports and messages for the connection manager.
#include "adapter/router.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {
namespace {

using inspect::refuse;
using transport::Sent;

// About 20 MiB. Nothing is repeated meanwhile.
constexpr std::size_t most_waiting_mads = 65536;

}  // namespace

Result<fabric::PortClaim> Router::claim(const fabric::Service& service) {
  return ports_.claim(service);
}

Result<fabric::PortClaim> Router::advertise(const fabric::Service& service) {
  const bool forced = settings_.wire == Wire::roce;
  fabric::PortClaim claim;
  if (settings_.may_use_roce() && (forced || !service.address.ip.is_loopback())) {
    WEFT_CHECK(open_to_other_hosts());
    // Otherwise another fabric's listener has the port, and other hosts reach that one.
    if (Result<fabric::PortClaim> outside =
            open_port() ? links_.port.advertise(service) : fail(EADDRINUSE)) {
      claim = std::move(*outside);
    } else if (outside.error().is_shortage()) {
      return fail(outside.error());
    } else if (forced) {
      return refuse(EADDRINUSE,
                    "rdma_listen: another fabric has {}, and on the network there is only one",
                    service.address.to_string());
    }
  }
  WEFT_TRY(inside, ports_.advertise(service));
  std::move(inside.begin(), inside.end(), std::back_inserter(claim));
  return claim;
}

std::optional<wire::Slot> Router::find_listener(std::string_view space,
                                                const SocketAddress& address) {
  return ports_.find_listener(space, address);
}

Status Router::prepare(const cm::Path& path) {
  return path.slot ? links_.switchboard.reach(*path.slot) : prepare_outlet(path.route.destination);
}

Status Router::prepare_outlet(const IpAddress& destination) {
  std::optional<Bounces>& bounces = bounces_for(destination);
  if (bounces) return {};
  WEFT_CHECK(outlet_.prepare(destination));
  const Status started =
      bounces.emplace(outlet_host_.reactor, outlet_.socket_for(destination), on_bounce_).start();
  if (!started) bounces.reset();
  return started;
}

void Router::send(const wire::CmMessage& message, const cm::Path& path) {
  const OutgoingMad mad{wire::encode(message), path};
  if (path.slot) return (void)send_mad(mad);
  if (waiting_mads_.size() == most_waiting_mads) return;
  waiting_mads_.push_back(mad);
  if (!resume_mads_.linked()) send_waiting_mads();
}

void Router::entrust(cm::WillNote& note, const cm::Will& will, const cm::Path& path) {
  const auto destination = remote(path.route, wire::management_qpn, true);
  if (!destination) return;
  const wire::CmMessage& message = will.farewell;
  links_.port.keeper().entrust(note, link::udp::Ledger::Kind::connection,
                               {.to = *destination,
                                .own_qp = will.queue_pair,
                                .peer_qp = {message.qpn},
                                .peer_is_patient = will.peer_is_patient,
                                .farewell = message.kind,
                                .reason = message.reason,
                                .about = message.about,
                                .own_id = message.sender_id,
                                .peer_id = message.receiver_id,
                                .transaction = message.transaction,
                                .guid = message.guid});
}

bool Router::is_backed_up(const cm::Path& path) {
  return path.slot ? links_.switchboard.is_backed_up(*path.slot) : !waiting_mads_.empty();
}

void Router::send_waiting_mads() {
  while (!waiting_mads_.empty() && send_mad(waiting_mads_.front()).outcome != Sent::blocked)
    waiting_mads_.pop_front();
}

Sent Router::send_mad(const OutgoingMad& mad) {
  const cm::Path& path = mad.path;
  const auto send = [&](const wire::Run& run, const Segments& payload) -> Sent {
    if (path.slot) {
      links_.switchboard.send_management(*path.slot, mad.bytes, path.route);
      return {Sent::taken, run.length};
    }
    const auto destination = remote(path.route, run.dest_qp, true);
    if (destination && prepare_outlet(destination->address)) {
      bounces_for(destination->address)->clear_error();
      const Sent sent = outlet_.send(*destination, run, payload, resume_mads_);
      outlet_.flush();
      return sent;
    }
    ++device_.counters.send_discards;
    if (!destination)
      inspect::explain("a message of rdma_cm was dropped: {}", destination.error().description);
    return {Sent::taken, run.length};
  };
  return let_out(device_.ports[path.device], path.route, wire::management_run,
                 Segments(plain_segment(mad.bytes.data(), mad.bytes.size())), send);
}

}  // namespace weft::adapter
