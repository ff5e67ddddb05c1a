// weft ping --rds
// Links: rds
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "support/ping.hpp"
#include "weft/plumbing/unique_fd.hpp"
#include "weft/rds/rds.hpp"

namespace weft::tool {
namespace {

/// The address that the routing table picks. Connecting a datagram socket sends nothing.
Result<Address> source_for(const Address& peer) {
  const UniqueFd probe(socket(peer.native()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage storage{};
  auto* const name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (!probe || connect(probe.number(), peer.with_port(1).native(), peer.native_size()) != 0 ||
      getsockname(probe.number(), name, &size) != 0) {
    return fail("route", errno);
  }
  WEFT_TRY(source, Address::from_native(*name));
  if (source.host() != peer.host() || name->sa_family != AF_INET) return source;
  // The peer is this machine, and its RDS service has that address to itself.
  return Address::parse(peer.host() == "127.0.0.1" ? "127.0.0.2" : "127.0.0.1");
}

Result<rds::Host, Complaint> open_host(const Address& local) {
  Result<rds::Host> host = rds::Host::open(local);
  if (!host && host.error().code == EADDRINUSE) {
    return fail(Complaint{"another process has the RDS service of " + local.host() +
                          "; each needs a local address of its own"});
  }
  return explain("cannot use RDS on " + local.host(), std::move(host));
}

/// Fails with EINTR once a signal has asked to stop.
Status serve_once(rds::Host& host, Deadline deadline) {
  std::array<pollfd, 2> watched{{{host.fd(), POLLIN}, {stop_descriptor(), POLLIN}}};
  poll(watched.data(), watched.size(), deadline.poll_timeout());
  return stop_requested() ? fail("ping", EINTR) : host.dispatch();
}

Result<int, Complaint> answer(const PingPlan& plan) {
  if (plan.count != 0) return bad_usage("--count is for a client, not for --rds --listen");
  WEFT_TRY(host, open_host(plan.address));
  say("listening on " + plan.address.host() + " (RDS)");
  for (;;) {
    const Status served = serve_once(host, {});
    if (stop_requested()) return 0;
    WEFT_CHECK(explain("cannot go on", served));
  }
}

Result<PingReply> probe(rds::Host& host, rds::Socket& socket, const PingPlan& plan) {
  const Clock::time_point start = Clock::now();
  const Deadline deadline = plan.timeout;
  WEFT_CHECK(socket.send(plan.address, {}, deadline));
  while (!deadline.has_passed()) {
    WEFT_CHECK(serve_once(host, deadline));
    while (const std::optional<rds::Datagram> reply = socket.try_receive()) {
      if (reply->from == plan.address) return PingReply{Clock::now() - start};
    }
  }
  WEFT_CHECK(host.health(plan.address));
  return fail("ping", ETIMEDOUT, "no answer within the timeout");
}

Result<int, Complaint> ask(const PingPlan& plan) {
  const std::string peer = plan.address.host();
  const std::string doing = "cannot ping " + peer;
  WEFT_TRY(source, explain(doing, plan.source ? *plan.source : source_for(plan.address)));
  WEFT_TRY(host, open_host(source));
  WEFT_TRY(socket, explain(doing, host.bind()));
  // This one opens the connection, and is not timed.
  WEFT_CHECK(explain(doing, probe(host, socket, plan)));
  say("PING " + peer + " from " + source.host() + ": RDS");
  const int status = run_probes(plan, {.reply_size = 0}, [&] { return probe(host, socket, plan); });
  if (status == 0) WEFT_CHECK(explain("cannot disconnect", host.close()));
  return status;
}

}  // namespace

Result<int, Complaint> run(const Arguments& arguments) {
  for (const std::string name : {"mode", "size"}) {
    if (arguments.text(name)) return bad_usage("--" + name + " does not go with --rds");
  }
  WEFT_TRY(plan, read_ping_plan(arguments, rds::ping_port));
  if (plan.address.port() != rds::ping_port) return bad_usage("--rds takes a host without a port");
  return plan.listening ? answer(plan) : ask(plan);
}

}  // namespace weft::tool
