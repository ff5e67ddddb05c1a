// Connect requests that found their listener's backlog full.
#pragma once

#include <map>
#include <optional>

#include "base/timers.hpp"
#include "cm/network.hpp"
#include "cm/timing.hpp"

namespace weft::cm {

class Id;

/// A requester's address and its communication id.
using Requester = std::pair<IpAddress, std::uint32_t>;

/// Linux drops such a request, and it comes again seconds later. Weft's come far faster than an
/// adapter's and so overrun a backlog that would do there; keeping them saves that wait.
/// Forgetting one is always safe.
class WaitingRoom {
 public:
  static constexpr std::size_t capacity = 16384;

  struct Request {
    wire::CmMessage message;
    Path back;
    const Id* listener;
    Instant arrival;
  };

  void add(const Requester& from, const Request& request) {
    if (requests_.size() < capacity) requests_.insert_or_assign(from, request);
  }
  void forget(const Requester& from) { requests_.erase(from); }
  template <class Matches>
  void forget_if(Matches matches) {
    std::erase_if(requests_, [&](const auto& entry) { return matches(entry.second); });
  }

  /// One that is not older than a requester's pause between tries, since that has then given up.
  std::optional<Request> take(const Id& listener, Instant now) {
    for (auto entry = requests_.begin(); entry != requests_.end();) {
      if (entry->second.listener != &listener) {
        ++entry;
        continue;
      }
      const Request request = requests_.extract(entry++).mapped();
      if (now - request.arrival <= wire::timeout_for(timing::response_timeout)) return request;
    }
    return std::nullopt;
  }

 private:
  std::map<Requester, Request> requests_;
};

}  // namespace weft::cm
