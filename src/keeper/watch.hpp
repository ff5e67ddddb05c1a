// The keeper's life: it sleeps until its program is stopped, has died or dismisses it.
#pragma once

#include "keeper/stand_in.hpp"

namespace weft::keeper {

/// What the program has handed over.
struct Charge {
  Descriptor line;
  Mapping ledger;
  link::udp::SharedPort port;
  Descriptor threads;  // its folder of tasks in /proc, if there is one
};

class Watch : Pinned {
 public:
  explicit Watch(Charge charge);
  Status run();

 private:
  enum class Fate { alive, dismissed, dead };

  Ledger& ledger() const { return charge_.ledger.as<Ledger>(); }
  /// Returns on a word from the program, after `timeout_ms`, or when `also` is readable.
  void wait(int timeout_ms, const Descriptor& also = {});
  bool is_stopped() const;
  Status stand_in();
  void wind_up();

  Charge charge_;
  StandIn stand_in_;
  Fate fate_ = Fate::alive;
};

}  // namespace weft::keeper
