#include "rsocket/interest_list.hpp"

#include <sys/eventfd.h>

namespace weft::rs {

static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLRDHUP == POLLRDHUP);

class InterestList::Interest final : public Observer,
                                     public std::enable_shared_from_this<Interest> {
 public:
  Interest(std::weak_ptr<InterestList> list, std::shared_ptr<Socket> socket, epoll_event wanted)
      : socket(std::move(socket)), wanted(wanted), list_(std::move(list)) {}

  short events() const { return static_cast<short>(wanted.events); }
  bool has(std::uint32_t flag) const { return (wanted.events & flag) != 0; }

  void on_edge() override {
    if (const auto list = list_.lock()) list->note_ready(shared_from_this());
  }

  const std::shared_ptr<Socket> socket;
  const epoll_event wanted;
  bool listed = false;  // among the ready; under the list's lock
  /// It has been removed, or has had its one shot.
  std::atomic<bool> spent{false};

 private:
  std::weak_ptr<InterestList> list_;
};

Result<int> InterestList::open() {
  WEFT_CHECK(bell_.adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  return bell_.number();
}

Status InterestList::add(std::shared_ptr<Socket> socket, const epoll_event& wanted) {
  const auto interest = std::make_shared<Interest>(weak_from_this(), std::move(socket), wanted);
  {
    const std::lock_guard held(mutex_);
    if (!interests_.emplace(interest->socket.get(), interest).second) return fail(EEXIST);
  }
  interest->socket->observe(interest, interest->events());
  return {};
}

Status InterestList::remove(const Socket& socket) {
  std::shared_ptr<Interest> destroyed_after_unlocking;
  const std::lock_guard held(mutex_);
  auto node = interests_.extract(&socket);
  if (!node) return fail(ENOENT);
  destroyed_after_unlocking = std::move(node.mapped());
  destroyed_after_unlocking->spent = true;
  return {};
}

void InterestList::note_ready(std::shared_ptr<Interest> interest) {
  const std::lock_guard held(mutex_);
  if (interest->listed) return;
  ready_.push_back(std::move(interest));
  ready_.back()->listed = true;
  if (ready_.size() == 1) ring(bell_.number());
}

std::shared_ptr<InterestList::Interest> InterestList::next_ready() {
  const std::lock_guard held(mutex_);
  if (ready_.empty()) return nullptr;
  std::shared_ptr<Interest> interest = std::move(ready_.front());
  ready_.pop_front();
  interest->listed = false;
  if (eventfd_t rings = 0; ready_.empty()) eventfd_read(bell_.number(), &rings);
  return interest;
}

int InterestList::collect(std::span<epoll_event> events) {
  const NoCancel guard;
  std::vector<std::shared_ptr<Interest>> reported;
  std::vector<std::shared_ptr<Interest>> again;
  while (reported.size() < events.size()) {
    const std::shared_ptr<Interest> interest = next_ready();
    if (!interest) break;
    if (std::ranges::count(reported, interest) != 0) {
      again.push_back(interest);
      break;
    }
    const auto happened =
        static_cast<unsigned short>(interest->socket->poll(interest->events(), nullptr));
    if ((happened & POLLNVAL) != 0) (void)remove(*interest->socket);
    if (happened == 0 ||
        (interest->has(EPOLLONESHOT) ? interest->spent.exchange(true) : interest->spent.load()))
      continue;
    events[reported.size()] = {happened, interest->wanted.data};
    reported.push_back(interest);
    // A level is looked at again by the next call.
    if (!interest->has(EPOLLET | EPOLLONESHOT)) again.push_back(interest);
  }
  for (std::shared_ptr<Interest>& interest : again) note_ready(std::move(interest));
  return static_cast<int>(reported.size());
}

}  // namespace weft::rs
