#include "debug/control.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/formats/control.hpp"
#include "base/no_write_signal.hpp"
#include "base/unix_socket.hpp"
#include "debug/debugger.hpp"

namespace weft::debug {
namespace {

constexpr std::size_t most_callers = 16;
constexpr int backlog = 1024;

/// Gives a record for each fault, or one for the error.
std::string inject(Session& session, const Record& request) {
  const auto refuse = [](const std::string& cause) {
    return Record{"error", {{"message", cause}}}.line();
  };
  auto specs = parse_faults(request.word("faults"));
  if (!specs) return refuse("expected " + specs.error());
  for (const FaultSpec& spec : *specs) {
    const auto possible = check_wire(spec, !session.adapter->device().dialect.has_packets);
    if (!possible) return refuse(possible.error());
    if (spec.qp != 0 && session.adapter->device().queue_pairs.find(
                            {static_cast<std::uint32_t>(spec.qp)}) == nullptr)
      return refuse(text("it has no QP {:#x}", spec.qp));
    if (!spec.device.empty() &&
        std::ranges::count(session.adapter->device().ports, spec.device, &verbs::Port::name) == 0)
      return refuse(text("it has no device '{}'", spec.device));
  }
  Debugger& target = start_debugger(session.adapter->settings());
  const std::size_t first = target.faults.all().size();
  for (FaultSpec& spec : *specs)
    target.faults.inject(std::move(spec), parse_number(request.word("seed")));
  target.events.attach(*session.adapter);
  session.adapter->finish();

  std::string lines;
  for (std::size_t index = first; index < target.faults.all().size(); ++index) {
    const Fault& fault = target.faults.all()[index];
    lines += Record{"fault", {{"spec", fault.spec().text}, {"fired", fault.fired()}}}.line();
  }
  return lines;
}

/// Likewise.
std::string withdraw(const Record& request) {
  const std::string_view wanted = request.word("faults");
  const auto specs = parse_faults(wanted);
  const auto is_named = [&](const Fault& fault) {
    return wanted == "all" ||
           (specs && std::ranges::count(*specs, fault.spec().text, &FaultSpec::text) != 0);
  };
  std::string lines;
  std::string others;
  std::deque<Fault> none;
  for (Fault& fault : watching() ? debugger.load()->faults.all() : none) {
    if (fault.is_withdrawn()) continue;
    if (is_named(fault)) {
      debugger.load()->events.withdraw(fault);
      lines += Record{"withdrawn", {{"spec", fault.spec().text}}}.line();
    } else {
      others += text("{}'{}'", others.empty() ? "" : ", ", fault.spec().text);
    }
  }
  if (!lines.empty()) return lines;
  return Record{"error",
                {{"message", others.empty() ? "it has no fault" : "it has only " + others}}}
      .line();
}

}  // namespace

Control::Control(Session& session)
    : session_(session),
      accepting_(session.adapter->reactor(), [this] { accept_one(); }),
      resume_accepting_(session.adapter->reactor().timers(),
                        [this] { (void)accepting_.start(listener_); }) {
  const fabric::Names names(session.adapter->settings().fabric);
  Result<Descriptor> socket = unix_socket::claim(
      SOCK_SEQPACKET, names.of(control::socket_name, session.adapter->device().slot));
  if (!socket || listen(socket->number(), backlog) != 0) return;
  listener_ = std::move(*socket);
  (void)accepting_.start(listener_);
}

void Control::accept_one() {
  Result<Descriptor> socket = unix_socket::accept(listener_);
  if (!socket) {
    if (socket.error().value == EAGAIN) return;
    accepting_.stop();
    return resume_accepting_.start(std::chrono::milliseconds{100});
  }
  const Result<ucred> caller = unix_socket::credentials(*socket);
  if (!caller || (caller->uid != geteuid() && caller->uid != 0) || serve(*socket)) return;
  if (callers_.size() == most_callers) callers_.pop_front();
  const auto place = callers_.emplace(callers_.end());
  place->socket = std::move(*socket);
  place->watch.emplace(session_.adapter->reactor(), [this, place] {
    if (serve(place->socket)) callers_.erase(place);
  });
  if (!place->watch->start(place->socket)) callers_.erase(place);
}

bool Control::serve(const Descriptor& socket) {
  std::string line(control::longest_request, '\0');
  const auto received = unix_socket::receive(socket, std::as_writable_bytes(std::span(line)));
  if (!received) return received.error().value != EAGAIN;
  line.resize(received->size);
  const std::vector<Record> requests = take_records(line);
  const Result<Descriptor> file = Descriptor::adopt(memfd_create("weft-answer", MFD_CLOEXEC));
  if (requests.empty() || !file) return true;
  const std::string lines = answer(requests[0]);
  if (write_without_signal(file->number(), lines) == std::ssize(lines))
    (void)unix_socket::send(socket, unix_socket::bytes_of('!'), std::array{file->number()});
  return true;
}

std::string Control::answer(const Record& request) {
  std::string lines = describe_process(session_).line();
  if (request.type == control::list_objects) lines += describe_objects(session_);
  if (request.type == control::list_waits) lines += describe_waits(session_);
  if (request.type == control::withdraw) lines += withdraw(request);
  if (request.type == control::inject) lines += inject(session_, request);
  return lines;
}

}  // namespace weft::debug
