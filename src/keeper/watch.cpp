#include "keeper/watch.hpp"

#include <poll.h>

#include <filesystem>
#include <thread>

#include "base/kernel.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "link/udp/keeper.hpp"

namespace weft::keeper {
namespace {

using namespace std::chrono_literals;
using Pulse = Ledger::Pulse;

// A stop is noticed within two of these.
constexpr int look_ms = 20;
constexpr int for_ever = -1;

/// Thousands of messages at once would overflow the peer's socket.
void pace(std::size_t& sent) {
  if (++sent % 32 == 0) std::this_thread::sleep_for(1ms);
}

}  // namespace

Watch::Watch(Charge charge) : charge_(std::move(charge)), stand_in_(charge_.port, charge_.line) {}

Status Watch::run() {
  while (fate_ == Fate::alive) {
    ledger().pulse = Pulse::quiet;
    wait(look_ms);
    Pulse expected = Pulse::quiet;
    if (fate_ != Fate::alive || !ledger().pulse.compare_exchange_strong(expected, Pulse::watched))
      continue;
    wait(for_ever, charge_.port.socket);
    if (fate_ == Fate::alive && ledger().pulse == Pulse::watched && is_stopped())
      WEFT_CHECK(stand_in());
  }
  if (fate_ == Fate::dead) wind_up();
  // The program waits for the end of the line, to know that these are closed.
  charge_.port = {};
  return {};
}

void Watch::wait(int timeout_ms, const Descriptor& also) {
  std::array<pollfd, 2> events{{{charge_.line.number(), POLLIN}, {also.number(), POLLIN}}};
  poll(events.data(), events.size(), timeout_ms);
  while (events[0].revents != 0 && fate_ == Fate::alive) {
    link::udp::Word word{};
    const auto received = unix_socket::receive(charge_.line, unix_socket::writable_bytes_of(word));
    // A reset only says that letters were left unread, and the program's last word comes after it.
    if (!received && received.error().value == ECONNRESET) continue;
    if (!received) return;
    if (received->size == 0) fate_ = Fate::dead;
    if (word == link::udp::Word::dismissed) fate_ = Fate::dismissed;
  }
}

// A program that is only slow answers by itself, and a NAK would cost its peer time.
bool Watch::is_stopped() const {
  bool stopped = false;
  std::error_code error;
  for (std::filesystem::directory_iterator
           thread(text("/proc/self/fd/{}", charge_.threads.number()), error),
       end;
       !error && thread != end; thread.increment(error)) {
    const Result<std::string> row = read_file(thread->path() / "stat");
    const Result<char> state = row ? state_in(*row) : fail(ESRCH);
    if (!state || *state == 'Z') continue;
    if (*state != 'T' && *state != 't') return false;
    stopped = true;
  }
  return stopped;
}

// The socket stays readable, so only its edges can be waited for. Whenever the program reads from
// it, the copy of the ledger is out of date and the pulse says so.
Status Watch::stand_in() {
  WEFT_TRY(edges, Descriptor::adopt(kernel::epoll_create1(EPOLL_CLOEXEC)));
  epoll_event event{.events = EPOLLIN | EPOLLET};
  if (kernel::epoll_ctl(edges.number(), EPOLL_CTL_ADD, charge_.port.socket.number(), &event) != 0)
    return fail_with_errno();
  const Accounts accounts = Accounts::copy_of(ledger());
  do {
    kernel::epoll_wait(edges.number(), &event, 1, 0);
    wait(stand_in_.answer(accounts) ? for_ever : 0, edges);
  } while (fate_ == Fate::alive && ledger().pulse == Pulse::watched && is_stopped());
  return {};
}

void Watch::wind_up() {
  const Accounts accounts = Accounts::copy_of(ledger());
  Mouth mouth;
  std::size_t sent = 0;
  // Only once, as the program would have: the peer may soon use its queue pair for another.
  for (const auto& [number, account] : accounts.queue_pairs) {
    if (!account.owes_ack) continue;
    mouth.respond(account.terms, wire::ack_without_credits, account.progress.next.previous(),
                  account.progress.msn);
  }
  const auto tell_peers = [&] {
    for (const Ledger::Terms& connection : accounts.connections) {
      mouth.take_leave(connection);
      pace(sent);
    }
  };
  tell_peers();
  charge_.port.leave(link::udp::Turn::await());
  if (accounts.connections.empty()) return;
  // A peer need not reply until its program disconnects, so there is no telling what was lost.
  for (const auto pause : {20ms, 180ms}) {
    std::this_thread::sleep_for(pause);
    tell_peers();
  }
}

}  // namespace weft::keeper
