// A node among equals: it keeps one connection with each neighbour, and either side may open it.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "weft/plumbing/unique_fd.hpp"
#include "weft/weft.hpp"

namespace weft::mesh {

class Neighbour;

/// It belongs to one thread at a time, and must outlive its neighbours.
class Mesh {
 public:
  /// Gives a request to the Neighbour::answer of its sender, or lets it be rejected.
  using Reception = std::function<void(Request&)>;

  /// `options` are for every connection, and `neighbours` is the most that there will be.
  static Result<std::unique_ptr<Mesh>> open(const Domain& domain, const Address& local,
                                            const ConnectionOptions& options,
                                            std::size_t neighbours, Reception reception);

  /// Watch this for reading, level-triggered, and call `dispatch`, which does not block.
  int fd() const { return epoll_.number(); }
  Status dispatch();
  /// Lets the neighbours that have been woken send. `dispatch` ends with this.
  void settle();

  const Address& address() const { return listener_.address(); }
  const Domain& domain() const { return queue_.domain(); }

 private:
  friend class Neighbour;

  Mesh(CompletionQueue queue, Listener listener, const ConnectionOptions& options,
       Reception reception);
  Status watch_descriptors();
  Status take_requests();
  void ring_alarms();
  void set_timer();

  CompletionQueue queue_;
  Listener listener_;
  ConnectionOptions options_;
  Reception reception_;
  UniqueFd timer_;
  UniqueFd epoll_;
  std::set<std::pair<Clock::time_point, Neighbour*>> alarms_;
  std::vector<Neighbour*> woken_;
};

}  // namespace weft::mesh
