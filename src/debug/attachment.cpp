#include "debug/attachment.hpp"

#include "debug/transcript.hpp"

namespace weft::debug {

Status Attachment::start_capture() {
  if (adapter_.settings().capture.empty()) return {};
  auto file = CaptureFile::open(adapter_.settings().capture, CaptureFile::Opening::append);
  if (!file) return inspect::refuse(EINVAL, "{}", file.error());
  verbs::Device& device = adapter_.device();
  device.engines.unify();
  capture_.emplace(std::move(*file));
  adapter_.instruments().see_packets = true;
  adapter_.instruments().begin_transcript = [this](const SocketAddress& local,
                                                   const SocketAddress& remote) {
    return std::make_shared<Transcript>(*capture_, local, remote);
  };
  if (!device.dialect.has_packets) return {};
  adapter_.divert_packets_to(recorder_.emplace(*capture_, device, adapter_.distributor()));
  adapter_.tap_with(*recorder_);
  return {};
}

void Attachment::use_faults(Faults& faults) {
  adapter_.instruments().see_packets = true;
  adapter_.instruments().delay_for_write = [this, &faults](std::uint32_t qp) {
    const verbs::QueuePair* const sender = adapter_.device().queue_pairs.find({qp});
    const FaultSpec* const fault =
        sender != nullptr ? faults.strike_packet(sender->port(), qp) : nullptr;
    return fault != nullptr ? std::optional(fault->span) : std::nullopt;
  };
  if (!adapter_.device().dialect.has_packets) return;
  saboteur_.emplace(faults, adapter_.device(), adapter_.reactor().timers(), adapter_.distributor());
  if (recorder_) {
    recorder_->next = &*saboteur_;
  } else {
    adapter_.divert_packets_to(*saboteur_);
  }
  adapter_.before_peer_goes = [this](wire::Slot peer) { saboteur_->on_peer_gone(peer); };
  adapter_.end_leases();
}

}  // namespace weft::debug
