// The socket on which a process answers `weft ps`, `weft top` and `weft inject`.
#pragma once

#include <list>

#include "base/formats/record.hpp"
#include "debug/room.hpp"

namespace weft::debug {

/// The progress thread serves it, and never waits for a caller.
class Control : Pinned {
 public:
  /// If it cannot listen, the process works on unseen.
  explicit Control(Session& session);

 private:
  struct Caller {
    Descriptor socket;
    std::optional<Reactor::Watch> watch;
  };

  void accept_one();
  /// False if the request has yet to come.
  bool serve(const Descriptor& socket);
  std::string answer(const Record& request);

  Session& session_;
  Descriptor listener_;
  std::list<Caller> callers_;  // oldest first
  Reactor::Watch accepting_;
  Timer resume_accepting_;
};

/// The process, with its counters.
Record describe_process(Session& session);
/// A line for each object.
std::string describe_objects(Session& session);
/// A line for each thread, queue pair and connection.
std::string describe_waits(Session& session);

}  // namespace weft::debug
