#include "debug/tracer.hpp"

#include "base/formats/fault_spec.hpp"
#include "base/formats/trace_file.hpp"
#include "base/no_write_signal.hpp"
#include "base/threads.hpp"
#include "cm/id.hpp"
#include "debug/phrases.hpp"
#include "debug/receives.hpp"

namespace weft::debug {
namespace {

double microseconds_in(Duration span) { return static_cast<double>(span.count()) / 1e3; }

std::string request_fields(std::uint64_t serial) {
  return text(R"("cat":"request","name":"request","id2":{{"local":{}}})", serial);
}

bool is_connected_reliably(const verbs::QueuePair& qp) { return qp.type() == IBV_QPT_RC; }

}  // namespace

Tracer::Tracer(const Settings& settings) : prints_(settings.trace) {
  for (const std::string& word : split(settings.trace_filter, commas_and_blanks)) {
    if (word.starts_with('!')) {
      unwanted_.push_back(word.substr(1));
    } else {
      wanted_.push_back(word);
    }
  }
  if (settings.trace_file.empty()) return;
  Result<Descriptor, std::string> file = open_trace_file(settings.trace_file, false);
  if (!file) {
    inspect::explain("{}", file.error());
    return;
  }
  file_ = std::move(*file);
  write('M', {},
        text(R"("name":"process_name","args":{{"name":{}}})",
             json_string(program_invocation_short_name)));
}

bool Tracer::shows(Call call) const {
  const auto is_in_name = [&](const std::string& word) {
    return call->name.find(word) != word.npos;
  };
  return (wanted_.empty() || std::ranges::any_of(wanted_, is_in_name)) &&
         std::ranges::none_of(unwanted_, is_in_name);
}

void Tracer::write(char phase, Instant time, const std::string& fields) const {
  if (!file_) return;
  const NoCancel guard;
  const pid_t process = getpid();
  write_without_signal(
      file_.number(),
      text(",\n{{\"ph\":\"{}\",\"ts\":{:.3f},\"pid\":{},\"tid\":{},{}}}", phase,
           microseconds_in(time.time_since_epoch()), process, thread_id(process), fields));
}

// A viewer ties an arrow to the thread's latest slice. Where the filter hides the call, that would
// be another call's.
void Tracer::write_arrow(char end, const std::string& way, std::uint64_t number) const {
  const Instant now = Clock::now();
  if (CallScope::notes() == nullptr) {
    write('X', now - std::chrono::nanoseconds(10),
          text(R"("cat":"message","name":"{}","dur":0.02)", end == 's' ? "send" : "receive"));
  }
  // JSON's numbers have 53 bits.
  const std::uint64_t id = std::hash<std::string>{}(text("{} {}", way, number)) >> 11;
  write(end, now, text(R"("cat":"message","name":"message","bp":"e","id":{})", id));
}

void Tracer::show(Call call, const CallScope::Notes& notes) const {
  const bool polls = call == "ibv_poll_cq" || call == "ibv_start_poll" || call == "ibv_next_poll";
  if (polls && notes.results.empty() && notes.error == 0) return;
  const std::string result = notes.error != 0        ? errno_name(notes.error)
                             : notes.results.empty() ? "0"
                                                     : notes.results;
  if (prints_) {
    inspect::print(text("weft: {}[{}] {:.6f} {}({}) = {}\n",
                        printable(program_invocation_short_name), getpid(),
                        microseconds_in(notes.start.time_since_epoch()) / 1e6, call->name,
                        notes.arguments, result));
  }
  write('X', notes.start,
        text(R"("cat":"call","name":"{}","dur":{:.3f},"args":{{"arguments":{},"result":{}}})",
             call->name, microseconds_in(Clock::now() - notes.start), json_string(notes.arguments),
             json_string(result)));
}

void Tracer::begin(const verbs::Occupancy& queue, std::uint64_t id, const std::string& phrase) {
  const Request& request =
      outstanding_[&queue].emplace_back(Request{id, ++last_serial_, Clock::now()});
  write('b', request.posted,
        text(R"({},"args":{{"request":{}}})", request_fields(request.serial), json_string(phrase)));
}

// On iWARP only rdma_cm's ports are known at both ends.
Tracer::Flow& Tracer::flow_of(verbs::QueuePair& qp) {
  const auto [place, is_new] = flows_.try_emplace(&qp);
  if (!is_new) return place->second;
  std::string own = std::to_string(qp.number().value);
  std::string peer = std::to_string(qp.attributes().dest_qp_num);
  library.session->adapter->connections().for_each([&](const cm::Id& id) {
    if (qp.device().dialect.has_packets || id.connection().queue_pair() != qp.number()) return;
    own = id.local().to_string();
    peer = id.remote().to_string();
  });
  return place->second = {own + ' ' + peer, peer + ' ' + own};
}

void Tracer::on_send(verbs::QueuePair& qp, const verbs::SendRequest& request) {
  const std::string phrase = phrases::of(request, qp.type());
  note_argument(text("qp {:#x}", qp.number().value));
  note_argument('{' + phrase + '}');
  if (request.has(IBV_SEND_SIGNALED)) begin(qp.sends().occupancy(), request.id, phrase);
  const bool takes_a_receive =
      request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_SEND_WITH_IMM ||
      request.opcode == IBV_WR_SEND_WITH_INV || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  if (!takes_a_receive || !is_connected_reliably(qp)) return;
  Flow& flow = flow_of(qp);
  write_arrow('s', flow.outward, ++flow.sent);
}

void Tracer::on_receive(verbs::Object& owner, const ibv_recv_wr& request) {
  const std::string phrase = phrases::of(request);
  const auto* const qp = dynamic_cast<verbs::QueuePair*>(&owner);
  note_argument(qp != nullptr ? text("qp {:#x}", qp->number().value)
                              : text("srq {}", static_cast<ibv_srq*>(owner.face)->handle));
  note_argument('{' + phrase + '}');
  begin(*occupancy_of(owner), request.wr_id, "receive " + phrase);
}

void Tracer::on_polled(verbs::QueuePair* qp, const verbs::Completion& completion, bool sent) {
  const Instant now = Clock::now();
  std::string phrase = phrases::of(completion.wc, sent);
  std::deque<Request>& requests = outstanding_[completion.queue];
  if (const auto request = std::ranges::find(requests, completion.wc.wr_id, &Request::id);
      request != requests.end()) {
    write('e', now,
          text(R"({},"args":{{"completion":{}}})", request_fields(request->serial),
               json_string(phrase)));
    phrase += text(" after {:.0f} us", microseconds_in(now - request->posted));
    requests.erase(request);
  }
  note_result('{' + phrase + '}');
  if (sent || qp == nullptr || !is_connected_reliably(*qp) ||
      completion.wc.status != IBV_WC_SUCCESS)
    return;
  Flow& flow = flow_of(*qp);
  write_arrow('f', flow.inward, ++flow.received);
}

void Tracer::forget(verbs::Object& owner) {
  flows_.erase(&owner);
  outstanding_.erase(occupancy_of(owner));
  if (auto* const qp = dynamic_cast<verbs::QueuePair*>(&owner))
    outstanding_.erase(&qp->sends().occupancy());
}

}  // namespace weft::debug
