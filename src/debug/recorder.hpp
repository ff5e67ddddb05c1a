// Under --capture: stands between the transport and the links, and records both ways.
#pragma once

#include <map>

#include "adapter/wiretap.hpp"
#include "debug/capture.hpp"
#include "verbs/device.hpp"

namespace weft::debug {

/// A packet is recorded before it is sent, so that it comes before its answer in the file. The
/// receiver leaves it out if the sender has the same file.
class Recorder final : Pinned, public transport::Sink, public adapter::Wiretap {
 public:
  Recorder(Capture& capture, verbs::Device& device, transport::Sink& next)
      : next(&next), capture_(capture), device_(device) {}

  transport::Drop receive(const wire::Run& run, transport::Payload payload,
                          const wire::Route* route) override;
  transport::Sent pass(const wire::Route& route, const wire::Run& run, const Segments& payload,
                       const Send& send) override;
  std::shared_ptr<transport::Path> wrap(std::shared_ptr<transport::Path> path,
                                        const wire::Route& route) override;

  transport::Sink* next;

 private:
  /// The sender, the receiver, and whether these are responses.
  using Lane = std::tuple<std::uint32_t, std::uint32_t, bool>;
  struct Unsent {
    wire::Psn psn;
    std::uint32_t packets;
  };

  bool sender_records(const IpAddress& source, wire::Slot slot);

  Capture& capture_;
  verbs::Device& device_;
  /// Packets that are in the file, but that the link had no room for.
  std::map<Lane, Unsent> unsent_;
  /// Remembered, because a sender may end before its last packets are read.
  std::unordered_set<std::uint64_t> recording_senders_;
};

}  // namespace weft::debug
