// What the debugger has plugged into one opening of the device.
#pragma once

#include "debug/control.hpp"
#include "debug/recorder.hpp"
#include "debug/saboteur.hpp"
#include "debug/sleepers.hpp"

namespace weft::debug {

/// Packets that come in pass the recorder and then the saboteur, where those exist.
class Attachment : Pinned {
 public:
  explicit Attachment(Session& session)
      : adapter_(*session.adapter), control_(session), sleepers_(session) {}

  /// Does nothing unless the settings ask for one.
  Status start_capture();
  SleeperWatch& sleepers() { return sleepers_; }
  /// Call it once.
  void use_faults(Faults& faults);

 private:
  adapter::Adapter& adapter_;
  Control control_;
  SleeperWatch sleepers_;
  std::optional<Capture> capture_;
  std::optional<Recorder> recorder_;
  std::optional<Saboteur> saboteur_;
};

}  // namespace weft::debug
