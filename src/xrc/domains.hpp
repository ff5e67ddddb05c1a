// The XRC domains that a process is part of, and how the processes of a host find each other's.
#pragma once

#include <map>

#include "fabric/names.hpp"
#include "verbs/domains.hpp"
#include "verbs/port.hpp"

namespace weft::xrc {

/// Each member of a domain holds a name for its file, so a domain lasts as long as any member.
class Domains {
 public:
  Domains(const fabric::Names& names, wire::Slot slot, const fabric::Prober& prober)
      : names_(names), slot_(slot), prober_(prober) {}

  /// As ibv_open_xrcd.
  Result<std::shared_ptr<const verbs::XrcIdentity>> join(const verbs::Port& port, int descriptor,
                                                         int flags);

 private:
  bool has_members(const std::string& thing) const;
  Result<Descriptor> take_turn(const std::string& thing) const;

  const fabric::Names& names_;
  wire::Slot slot_;
  const fabric::Prober& prober_;
  std::map<verbs::XrcFile, std::weak_ptr<const verbs::XrcIdentity>> joined_;
};

}  // namespace weft::xrc
