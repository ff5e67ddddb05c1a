// What a link shares with its owner, which is an engine or the control path.
#pragma once

#include <functional>

#include "base/reactor.hpp"
#include "base/settings.hpp"
#include "inspect/counters.hpp"
#include "transport/lane.hpp"
#include "transport/link.hpp"

namespace weft::transport::ib {
class ShortPath;
}

namespace weft::link {

using transport::Attention;

enum class Taker { program, progress_thread };

/// What a link reports for a look in which it moved so much that the look took long.
inline constexpr std::size_t long_look = 1024;

namespace tcp {
class Transcript;
}

/// The debug room's hooks into the links. It sets them only once all engines are under the control
/// lock.
struct Instruments {
  /// Whether a sink wants each payload in plain memory.
  bool see_packets = false;
  std::function<std::shared_ptr<tcp::Transcript>(const SocketAddress& local,
                                                 const SocketAddress& remote)>
      begin_transcript;
  std::function<std::optional<Duration>(std::uint32_t qp)> delay_for_write;
};

struct Host {
  const Settings& settings;
  const Instruments& instruments;
  Reactor& reactor;
  Timers& timers;
  inspect::Counters& counters;
  /// A link runs this after each batch, and so sends the batch's ACKs.
  TaskList& agenda;
  transport::Sink* sink;  // instruments put themselves in between
  /// An engine's way past the sink, which is closed while instruments see packets.
  transport::ib::ShortPath* short_path = nullptr;
  /// Work is waiting that no packet will prompt, so the progress thread must not sleep through it.
  std::function<void()> on_backlog = [] {};
  /// Has the progress thread look at the engine. It needs no lock.
  std::function<void()> call = [] {};
  /// The progress thread has found work that the program may never poll for.
  bool neglected = false;
};

}  // namespace weft::link
