#include "link/local/switchboard.hpp"

#include <sys/syscall.h>

#include "base/kernel.hpp"
#include "base/unix_socket.hpp"
#include "inspect/explain.hpp"
#include "link/local/link.hpp"

namespace weft::link::local {
namespace {

using namespace std::chrono_literals;

// Anyone on the host can connect, so what they can make us hold is bounded.
constexpr std::size_t most_strangers = 64;
constexpr std::size_t most_callers = 2 * wire::slot_count;
constexpr wire::Slot no_slot{0};

}  // namespace

Switchboard::Switchboard(Host& host, Owner& owner, fabric::Names names, wire::Slot slot,
                         const fabric::Prober& prober)
    : host_(host),
      owner_(owner),
      names_(std::move(names)),
      slot_(slot),
      groups_(names_, slot, prober),
      sharing_({.revoke =
                    [this](std::uint32_t key) {
                      owner_.for_each_link([key](Link& link) { link.revoke(key); });
                    },
                .withdraw =
                    [this](std::size_t place) {
                      owner_.for_each_link([place](Link& link) { link.withdraw_share(place); });
                    }}),
      watch_(host.reactor,
             [this] {
               serve_ready();
               bury_dead_lines();
             }),
      resume_accepting_(host.timers, [this] { resume_accepting(); }),
      review_(host.timers, [this] { retire_unused(); }) {
  strangers_.reserve(most_strangers + 1);
}

Status Switchboard::make_board() {
  Result<Descriptor> memfd = make_sealed_memfd("weft-board", sizeof(Board));
  if (!memfd && memfd.error().value != EFBIG) return fail(memfd.error());
  WEFT_TRY(pages,
           memfd ? Mapping::of_shared(*memfd, sizeof(Board)) : Mapping::of_own(sizeof(Board)));
  if (memfd) board_memfd_ = std::move(*memfd);
  board_pages_ = std::move(pages);
  return {};
}

Status Switchboard::listen(fabric::SlotClaim claim) {
  if (!epoll_) {
    WEFT_CHECK(make_board());
    WEFT_TRY(epoll, Descriptor::adopt(kernel::epoll_create1(EPOLL_CLOEXEC)));
    epoll_ = std::move(epoll);
    WEFT_CHECK(watch_.start(epoll_));
  }
  listeners_.reserve(listeners_.size() + 1);
  WEFT_CHECK(watch(claim.listener, token(Source::listener, listeners_.size())));
  listeners_.push_back(std::move(claim.listener));
  return {};
}

Status Switchboard::watch(const Descriptor& socket, std::uint64_t token, int operation) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = token}};
  if (kernel::epoll_ctl(epoll_.number(), operation, socket.number(), &event) != 0)
    return fail_with_errno();
  return {};
}

Result<std::shared_ptr<Line>> Switchboard::line_to(wire::Slot slot) {
  Lock held(mutex_);
  if (const auto known = lines_.find(slot); known != lines_.end()) return known->second;
  WEFT_TRY(socket, unix_socket::open(SOCK_SEQPACKET));
  WEFT_CHECK(unix_socket::connect(socket, names_.of("slot", slot)));
  auto line = std::make_shared<Line>(std::move(socket), epoll_,
                                     token(Source::line, static_cast<std::uint32_t>(slot)));
  WEFT_CHECK(line->post({.kind = Message::hello, .number = static_cast<std::uint32_t>(slot_)}));
  WEFT_CHECK(line->watch());
  lines_.emplace(slot, line);
  held.unlock();
  on_unused(slot);
  return line;
}

std::shared_ptr<Line> Switchboard::existing_line(wire::Slot slot) {
  const Lock held(mutex_);
  const auto known = lines_.find(slot);
  return known != lines_.end() ? known->second : nullptr;
}

Status Switchboard::reach(wire::Slot slot) {
  const Result<std::shared_ptr<Line>> line = line_to(slot);
  if (line || !line.error().is_shortage()) return {};
  return inspect::refuse(line.error().value, "a peer on this host cannot be reached: {}",
                         errno_text(line.error().value));
}

void Switchboard::count_users(wire::Slot slot, int change) {
  if ((users_[static_cast<std::uint32_t>(slot)] += change) == 0) on_unused(slot);
}

void Switchboard::send_management(wire::Slot slot, const wire::Mad& mad, const wire::Route& route) {
  const ManagementMessage message{.route = route, .mad = mad};
  if (const auto line = line_to(slot)) (void)(*line)->post(unix_socket::bytes_of(message));
}

bool Switchboard::is_backed_up(wire::Slot slot) {
  const std::shared_ptr<Line> line = existing_line(slot);
  return line && line->is_backed_up();
}

void Switchboard::catch_up() {
  // Enough for all that the sockets hold, so that only an endless stream is cut short.
  for (std::size_t rounds = 0; rounds < wire::slot_count && serve_ready(); ++rounds) {
  }
  bury_dead_lines();
}

bool Switchboard::serve_ready() {
  std::array<epoll_event, 32> events{};
  const long count = kernel::epoll_wait(epoll_.number(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(std::max(count, 0L))) {
    const std::uint64_t word = event.data.u64;
    const auto number = static_cast<std::uint32_t>(word);
    switch (static_cast<Source>(word >> 32)) {
      case Source::listener:
        accept_on(number);
        break;
      case Source::caller:
        hear_caller(number);
        break;
      case Source::line:
        hear_line(wire::Slot{number}, event.events);
        break;
    }
  }
  return count > 0;
}

void Switchboard::accept_on(std::uint32_t listener) {
  Result<Descriptor> socket = unix_socket::accept(listeners_[listener]);
  if (!socket) {
    if (socket.error().value == EAGAIN) return;
    // The connection stays queued, and the listener would be reported again at once.
    inspect::explain("a peer on this host must wait: {}", errno_text(socket.error().value));
    (void)watch(listeners_[listener], 0, EPOLL_CTL_DEL);
    return resume_accepting_.start(100ms);
  }
  if (callers_.size() == most_callers) return;
  auto caller = std::make_unique<Caller>(host_, static_cast<Caller::Owner&>(*this),
                                         std::move(*socket), board_memfd_);
  const std::uint32_t number = ++last_caller_;
  if (!watch(caller->socket(), token(Source::caller, number))) return;
  callers_.emplace(number, std::move(caller));
  strangers_.push_back(number);
  hear_caller(number);
  if (strangers_.size() <= most_strangers) return;
  shutdown(callers_.at(strangers_.front())->socket().number(), SHUT_RDWR);
  hear_caller(strangers_.front());
}

void Switchboard::resume_accepting() {
  for (std::uint32_t index = 0; index < listeners_.size(); ++index) {
    const Status resumed = watch(listeners_[index], token(Source::listener, index));
    if (!resumed && resumed.error().value != EEXIST) resume_accepting_.start(100ms);
  }
}

void Switchboard::hear_caller(std::uint32_t number) {
  const auto found = callers_.find(number);
  if (found == callers_.end()) return;
  Caller& caller = *found->second;
  const bool stays = caller.hear();
  if (!stays || caller.slot() != no_slot) std::erase(strangers_, number);
  if (stays) return;
  caller.close_channels();
  // It has no more use for us, and our line costs it a descriptor.
  if (caller.slot() == spared_) {
    spared_ = no_slot;
    wait_for_readers_ = {};
    review_.start(Duration{});
  }
  (void)watch(caller.socket(), 0, EPOLL_CTL_DEL);
  callers_.erase(found);
}

void Switchboard::hear_line(wire::Slot slot, std::uint32_t events) {
  const std::shared_ptr<Line> line = existing_line(slot);
  if (!line) return;
  if ((events & EPOLLOUT) != 0) line->flush();
  Message message;
  const auto received =
      unix_socket::receive(line->socket(), unix_socket::writable_bytes_of(message));
  if (!received && (received.error().value == EAGAIN || received.error().value == EMFILE)) return;
  if (!received || received->size == 0) {
    dead_lines_.emplace_back(slot, line);
    line->unwatch();
    const Lock held(mutex_);
    lines_.erase(slot);
  } else if (message.kind == Message::welcome && received->descriptors.size() == 1) {
    line->accept_board(received->descriptors[0]);
  } else if (Link* const link = owner_.link_for(message.ends.from)) {
    if (message.kind == Message::refusal) link->on_refused(*line, message.ends);
    link->call();
  }
}

// What a peer sent before it went still counts, and comes first.
void Switchboard::bury_dead_lines() {
  if (dead_lines_.empty()) return;
  for (std::size_t rounds = 0; rounds < wire::slot_count && serve_ready(); ++rounds) {
  }
  for (; !dead_lines_.empty(); dead_lines_.pop_back()) {
    const auto& [slot, line] = dead_lines_.back();
    owner_.for_each_link([&line = line](Link& link) { link.on_line_closed(*line); });
    owner_.on_peer_gone(slot);
  }
}

void Switchboard::on_unused(wire::Slot slot) {
  spared_until_ = Reactor::now() + 100ms;
  spared_ = slot;
  if (review_is_near_.exchange(true)) return;
  try {
    host_.reactor.defer([this] {
      wait_for_readers_ = {};
      review_.start(1ms);
    });
  } catch (const std::bad_alloc&) {
    review_is_near_ = false;
  }
}

void Switchboard::retire_unused() {
  review_is_near_ = false;
  const Instant now = Reactor::now();
  const Instant spared_until = spared_until_;
  const wire::Slot spared = now < spared_until ? spared_.load() : no_slot;
  Retirement retirement{.now = now, .spared = spared};
  if (spared != no_slot) retirement.again = spared_until;
  owner_.for_each_link([&](Link& link) { link.retire_unused(retirement); });
  {
    const Lock held(mutex_);
    std::erase_if(lines_, [&](const auto& entry) {
      const auto& [slot, line] = entry;
      if (slot == spared || line.use_count() != 1 || users_[static_cast<std::uint32_t>(slot)] != 0)
        return false;
      const bool read = line->all_is_read();
      if (read) line->unwatch();
      retirement.awaits_reader |= !read;
      return read;
    });
  }
  // The next line must not overtake this one, nor fill a stopped peer's backlog.
  wait_for_readers_ =
      retirement.awaits_reader ? std::clamp<Duration>(2 * wait_for_readers_, 1ms, 5s) : Duration{};
  if (retirement.awaits_reader)
    retirement.again = std::min(retirement.again, now + wait_for_readers_);
  if (retirement.again != Instant::max()) review_.start(retirement.again - now);
}

}  // namespace weft::link::local
