// The rsockets of one epoll set, and which of them may be ready.
#pragma once

#include <sys/epoll.h>

#include <deque>
#include <unordered_map>

#include "rsocket/socket.hpp"

namespace weft::rs {

/// Any thread may call any method. A socket's lock comes before the list's.
class InterestList : public std::enable_shared_from_this<InterestList>, Pinned {
 public:
  /// Gives a descriptor that is readable while collect() may find something.
  Result<int> open();

  Status add(std::shared_ptr<Socket> socket, const epoll_event& wanted);
  Status remove(const Socket& socket);
  /// Does not wait. A socket that has been closed leaves the list.
  int collect(std::span<epoll_event> events);

 private:
  class Interest;

  void note_ready(std::shared_ptr<Interest> interest);
  std::shared_ptr<Interest> next_ready();

  HiddenFile bell_;
  std::mutex mutex_;
  std::unordered_map<const Socket*, std::shared_ptr<Interest>> interests_;
  std::deque<std::shared_ptr<Interest>> ready_;
};

}  // namespace weft::rs
