// weft ping, over rping's protocol.
// Links: rping
#include "support/ping.hpp"

#include <poll.h>

#include <algorithm>

#include "protocols/rping/client.hpp"
#include "protocols/rping/server.hpp"

namespace weft::tool {
namespace {

using namespace std::chrono_literals;

struct ModeDefaults {
  const char* name;
  rping::Mode mode;
  std::uint32_t size;
  std::uint64_t count;
  std::chrono::milliseconds interval;
};

constexpr std::array<ModeDefaults, 4> modes{{
    {"echo", rping::Mode::echo, 64, 0, 1000ms},
    {"write", rping::Mode::write, 64, 10'000, 0ms},
    {"read", rping::Mode::read, 64, 10'000, 0ms},
    {"bandwidth", rping::Mode::bandwidth, 1 << 20, 100, 0ms},
}};

Result<int, Complaint> serve(const PingPlan& plan, std::uint32_t size_limit) {
  const std::string doing = "cannot listen on " + plan.address.to_string();
  WEFT_TRY(listener, explain(doing, listen(plan.address)));
  WEFT_TRY(domain, explain(doing, Domain::for_address(plan.address)));
  WEFT_TRY(queue, explain(doing, CompletionQueue::create(domain)));
  say("listening on " + listener.address().to_string() + " (" + domain.device().name() + ")");

  std::uint64_t visits = 0;
  bool all_well = true;
  const auto report = [&](const rping::Visit& visit) {
    ++visits;
    all_well = all_well && visit.outcome;
    if (!visit.outcome) return log(visit.peer.to_string() + ": " + visit.outcome.error().message());
    say("served " + visit.peer.to_string());
  };
  rping::Server server(std::move(listener), std::move(queue), {size_limit, report});
  while (plan.count == 0 || visits < plan.count) {
    const auto [requests, completions] = server.descriptors();
    std::array<pollfd, 3> watched{
        {{requests, POLLIN}, {completions, POLLIN}, {stop_descriptor(), POLLIN}}};
    poll(watched.data(), watched.size(), server.next_turn().poll_timeout());
    if (stop_requested()) return 0;
    WEFT_CHECK(explain("cannot go on", server.serve()));
  }
  return all_well ? 0 : 1;
}

Result<int, Complaint> ask(const PingPlan& plan, const ModeDefaults& mode, std::uint32_t size) {
  const std::string peer = plan.address.to_string();
  WEFT_TRY(client, explain("cannot ping " + peer,
                           rping::Client::connect(plan.address,
                                                  {mode.mode, size, plan.timeout, plan.source})));
  say("PING " + peer + " from " + client.link().local_address().host() + " (" +
      client.link().domain().device().name() + "): " + mode.name + ", " + std::to_string(size) +
      " bytes");

  PingStyle style;
  if (mode.mode == rping::Mode::echo) style.reply_size = size;
  if (mode.mode == rping::Mode::bandwidth) {
    style.bytes_per_probe = std::uint64_t{size} * rping::Client::burst;
  }
  bool answered = false;
  const int status = run_probes(plan, style, [&]() -> Result<PingReply> {
    WEFT_TRY(reply, client.probe());
    answered = true;
    return PingReply{reply.time, reply.intact};
  });
  const bool dropped = !answered && client.link().state() != Connection::State::established;
  if (dropped && mode.mode == rping::Mode::echo && size > mode.size) {
    log("the size may be above the server's: see its --size, or rping's -S");
  }
  if (status == 0) WEFT_CHECK(explain("cannot disconnect", client.close()));
  return status;
}

}  // namespace

Result<int, Complaint> run(const Arguments& arguments) {
  const std::string name = arguments.text("mode").value_or("echo");
  const auto* const mode = std::ranges::find(modes, name, &ModeDefaults::name);
  if (mode == modes.end()) {
    return bad_usage("--mode takes echo, write, read or bandwidth, not '" + name + "'");
  }
  WEFT_TRY(plan, read_ping_plan(arguments, rping::default_port,
                                {.count = mode->count, .interval = mode->interval}));
  const std::uint32_t usual = plan.listening ? rping::ServerOptions().size_limit : mode->size;
  WEFT_TRY(size, arguments.number("size", usual, 1, rping::largest_size));
  return plan.listening ? serve(plan, size) : ask(plan, *mode, size);
}

}  // namespace weft::tool
