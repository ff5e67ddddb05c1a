#include "rsocket/epoll.hpp"

#include <map>

#include "base/kernel.hpp"
#include "rsocket/forks.hpp"
#include "rsocket/interest_list.hpp"
#include "rsocket/table.hpp"

namespace weft::rs::epoll {
namespace {

/// A set bears this as its I/O signal, as hidden descriptors bear Descriptor::mark.
constexpr int set_mark = 32;

/// Of the sets that have had an rsocket.
struct Lists {
  std::mutex mutex;
  std::map<int, std::shared_ptr<InterestList>> by_set;
  const Lists* inherited = nullptr;
};

// Never destroyed, because threads may wait while the process exits.
constinit std::atomic<Lists*> current_lists{nullptr};
constinit const Lists* parents_lists = nullptr;

Lists& lists() {
  notice_fork();
  if (current_lists == nullptr) {
    auto fresh = std::make_unique<Lists>();
    fresh->inherited = parents_lists;
    if (Lists* none = nullptr; current_lists.compare_exchange_strong(none, fresh.get()))
      return *fresh.release();
  }
  return *current_lists;
}

std::shared_ptr<InterestList> list_of(int set) {
  Lists& all = lists();
  const std::lock_guard held(all.mutex);
  const auto found = all.by_set.find(set);
  return found != all.by_set.end() ? found->second : nullptr;
}

void forget_list(int set) {
  Lists& all = lists();
  std::shared_ptr<InterestList> destroyed_after_unlocking;
  const std::lock_guard held(all.mutex);
  if (auto node = all.by_set.extract(set)) destroyed_after_unlocking = std::move(node.mapped());
}

/// No program can have given a descriptor of its own this as its data.
bool is_bell(const epoll_event& event) { return event.data.ptr == &current_lists; }

Result<std::shared_ptr<InterestList>> make_list(int set) {
  Lists& all = lists();
  const std::lock_guard held(all.mutex);
  if (const auto found = all.by_set.find(set); found != all.by_set.end()) return found->second;
  auto list = std::make_shared<InterestList>();
  WEFT_TRY(bell, list->open());
  epoll_event event{EPOLLIN, {.ptr = &current_lists}};
  WEFT_CHECK(checked(kernel::epoll_ctl(set, EPOLL_CTL_ADD, bell, &event)));
  return all.by_set[set] = list;
}

Result<int> collect(int set, std::span<epoll_event> events) {
  const int count = kernel::epoll_wait(set, events.data(), static_cast<int>(events.size()), 0);
  WEFT_CHECK(checked(count));
  const auto kernels = static_cast<int>(
      std::remove_if(events.begin(), events.begin() + count, is_bell) - events.begin());
  // The kernel gives the bell its turn among the rest, and the bell leaves room for one at least.
  const std::shared_ptr<InterestList> list = kernels != count ? list_of(set) : nullptr;
  return kernels + (list ? list->collect(events.subspan(kernels)) : 0);
}

}  // namespace

Result<int> create(bool close_on_exec) {
  UniqueFd set(kernel::epoll_create1(close_on_exec ? EPOLL_CLOEXEC : 0));
  WEFT_CHECK(checked(set.number()));
  const int number = set.number();
  WEFT_CHECK(checked(syscall(SYS_fcntl, number, F_SETSIG, set_mark)));
  // The program may have ended an earlier one with close and not rclose.
  forget_list(number);
  set.release();
  return number;
}

bool is_set(int number) { return syscall(SYS_fcntl, number, F_GETSIG) == set_mark; }

Status close(int set) {
  if (!is_set(set)) return fail(EBADF);
  forget_list(set);
  return checked(::close(set));
}

Status control(int set, int operation, int number, epoll_event* event) {
  std::shared_ptr<Socket> socket = table::find(number);
  if (!socket) return checked(kernel::epoll_ctl(set, operation, number, event));
  if (event == nullptr && operation != EPOLL_CTL_DEL) return fail(EFAULT);
  WEFT_TRY(list, make_list(set));
  switch (operation) {
    case EPOLL_CTL_ADD:
      return list->add(std::move(socket), *event);
    case EPOLL_CTL_MOD:
      WEFT_CHECK(list->remove(*socket));
      return list->add(std::move(socket), *event);
    case EPOLL_CTL_DEL:
      return list->remove(*socket);
    default:
      return fail(EINVAL);
  }
}

Result<int> wait(int set, std::span<epoll_event> events, const Deadline& deadline) {
  for (;;) {
    WEFT_TRY(count, collect(set, events));
    if (count != 0 || (deadline && Clock::now() >= *deadline)) return count;
    std::array<pollfd, 1> entry{{{set, POLLIN}}};
    WEFT_CHECK(poll_kernel(entry, deadline));
  }
}

void abandon_inherited() {
  if (const Lists* const parents = current_lists.exchange(nullptr)) parents_lists = parents;
}

}  // namespace weft::rs::epoll
