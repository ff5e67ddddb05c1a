#include "debug/recorder.hpp"

#include "base/text.hpp"
#include "verbs/queue_pair.hpp"
#include "wire/mad.hpp"

namespace weft::debug {
namespace {

using transport::Sent;
using wire::Run;

constexpr std::uint32_t largest_part = 16 * 1024;
/// No process has it, so it stands for a sender that a packet does not name.
constexpr wire::Slot any_slot{0};

std::uint64_t key_of(const IpAddress& source, wire::Slot slot) {
  return std::hash<std::string>{}(
      text("{} {}", source.to_string(), static_cast<std::uint32_t>(slot)));
}

wire::Slot sender_of_datagram(const Run& run, const std::byte* payload) {
  if (run.source_qp != wire::management_qpn) return run.source_qp.slot();
  const auto message = wire::parse_mad({payload, run.length});
  return message ? wire::slot_of_id(message->sender_id) : any_slot;
}

/// Names the request that a run which we send is part of.
std::string comment_on(const Run& run, const verbs::Device& device) {
  verbs::QueuePair* const qp = device.queue_pairs.find(run.source_qp);
  if (qp == nullptr || wire::is_response(run.operation)) return {};
  const verbs::SendQueue& sends = qp->sends();
  for (std::uint32_t index = sends.oldest(); index != sends.end(); ++index) {
    const verbs::SendRequest& request = sends[index];
    if (qp->type() == IBV_QPT_UD ||
        static_cast<std::uint32_t>(run.psn - request.first_psn) < request.packets)
      return text("wr_id {:#x}", request.id);
  }
  return {};
}

class RecordedPath final : public transport::Path {
 public:
  RecordedPath(Recorder& recorder, std::shared_ptr<Path> path, const wire::Route& route)
      : Path(path->nature()), recorder_(recorder), path_(std::move(path)), route_(route) {}

  Sent send(const Run& run, const Segments& payload, Task& retry) override {
    return recorder_.pass(route_, run, payload, [&](const Run& part, const Segments& bytes) {
      return path_->send(part, bytes, retry);
    });
  }
  void yield(bool responses, Task& retry) override { path_->yield(responses, retry); }
  std::string explain_silence(wire::Qpn peer) override { return path_->explain_silence(peer); }
  void count_users(int change) override { path_->count_users(change); }
  void deputize(const transport::Standing& standing) override { path_->deputize(standing); }

 private:
  Recorder& recorder_;
  std::shared_ptr<Path> path_;
  wire::Route route_;
};

}  // namespace

std::shared_ptr<transport::Path> Recorder::wrap(std::shared_ptr<transport::Path> path,
                                                const wire::Route& route) {
  return std::make_shared<RecordedPath>(*this, std::move(path), route);
}

Sent Recorder::pass(const wire::Route& route, const Run& run, const Segments& payload,
                    const Send& send) {
  Run part = run;
  part.shorten_to(std::min(run.length, largest_part));
  part.flags |= run.flags & Run::ack_request;
  std::vector<std::byte> bytes(part.length);
  if (!gather(bytes.data(), payload, part.length)) return {Sent::fault};

  const Lane lane{run.source_qp.value, run.dest_qp.value, wire::is_response(run.operation)};
  const auto earlier = unsent_.extract(lane);
  const std::uint32_t recorded =
      earlier && earlier.mapped().psn == run.psn ? earlier.mapped().packets : 0;
  if (recorded < part.packets()) {
    for (const wire::Slot slot : {device_.slot, run.source_qp.slot(), any_slot})
      capture_.mark(key_of(route.source, slot));
    Run fresh = part;
    if (recorded != 0) fresh.skip(recorded);
    capture_.add(route, fresh, bytes.data() + recorded * run.mtu, comment_on(run, device_));
    capture_.flush();
  }

  const Sent sent = send(part, Segments(plain_segment(bytes.data(), bytes.size())));
  const std::uint32_t taken =
      sent.outcome == Sent::taken ? wire::packets_for(sent.length, run.mtu) : 0;
  if (const std::uint32_t known = std::max(recorded, part.packets()); taken < known)
    unsent_[lane] = {run.psn + taken, known - taken};
  return sent;
}

bool Recorder::sender_records(const IpAddress& source, wire::Slot slot) {
  const std::uint64_t key = key_of(source, slot);
  if (recording_senders_.contains(key)) return true;
  return capture_.is_marked(key) && recording_senders_.insert(key).second;
}

transport::Drop Recorder::receive(const Run& run, transport::Payload payload,
                                  const wire::Route* route) {
  const verbs::QueuePair* const qp = device_.queue_pairs.find(run.dest_qp);
  const bool connected = qp != nullptr && qp->transport() != nullptr;
  // A run from the local link has no addresses but its queue pair's.
  if (route != nullptr || connected) {
    wire::Route from = route != nullptr ? *route : qp->route();
    if (route == nullptr) std::swap(from.source, from.destination);
    const wire::Slot slot = run.service == wire::Service::ud
                                ? sender_of_datagram(run, payload.data())
                            : connected ? wire::Qpn{qp->attributes().dest_qp_num}.slot()
                                        : any_slot;
    if (!sender_records(from.source, slot)) {
      capture_.add(from, run, payload.data());
      capture_.flush();
    }
  }
  return next->receive(run, payload, route);
}

}  // namespace weft::debug
