#include "link/udp/keeper.hpp"

#include <poll.h>

#include "base/no_cancel.hpp"
#include "base/orphan.hpp"
#include "base/unix_socket.hpp"
#include "inspect/explain.hpp"

namespace weft::link::udp {
namespace {

constexpr int keeper_attempts = 3;
// One that has lasted this long was not failing by itself.
constexpr Duration healthy_life = std::chrono::seconds{1};
constexpr int patience_with_keeper_ms = 200;

void explain_absence(const std::string& cause) {
  inspect::explain(
      "peers on other hosts will not be told if this process is stopped or killed: weft-keeper {}",
      cause);
}

}  // namespace

Keeper::Keeper(Host& host, const SharedPort& port, Mailbox::Owner& owner)
    : port_(port),
      owner_(owner),
      attempts_left_(host.settings.no_keeper ? 0 : keeper_attempts),
      watch_(host.reactor, [this] { on_line(); }) {}

void Keeper::entrust(LedgerBook::Note& note, Ledger::Kind kind, const Ledger::Terms& terms,
                     wire::Psn next) try {
  if (!book_ && attempts_left_ > 0) {
    Result<std::unique_ptr<LedgerBook>> book = LedgerBook::create();
    if (!book) return;
    book_ = std::move(*book);
    pulse_ = &book_->ledger().pulse;
  }
  if (book_) note.write(*book_, kind, terms, next);
  resume();
} catch (const std::bad_alloc&) {
  // The next call tries again.
}

void Keeper::resume() {
  if (line_ || !book_ || attempts_left_ <= 0 || !port_.socket) return;
  if (!orphan::is_possible()) {
    attempts_left_ = 0;
  } else if (const Status launched = launch(); !launched && !launched.error().is_shortage()) {
    attempts_left_ = 0;
    explain_absence("cannot be started: " + errno_text(launched.error().value));
  }
}

Status Keeper::launch() {
  std::vector<std::string> command{orphan::beside_library("weft-keeper"), Ledger::edition};
  if (access(command[0].c_str(), X_OK) != 0) return fail_with_errno();
  WEFT_TRY(ends, unix_socket::pair());
  // Without /proc the keeper cannot tell that we are stopped, but still sees us end.
  const Result<Descriptor> threads = open_to_read("/proc/self/task");
  if (!threads && threads.error().is_shortage()) return fail(threads.error());
  const std::array descriptors{ends[1].number(), book_->memfd().number(), port_.socket.number(),
                               port_.door.number(), threads ? threads->number() : -1};
  for (const int number : descriptors) command.push_back(std::to_string(number));
  command.push_back(std::to_string(port_.seat.index));
  for (const wire::Slot slot : port_.seat.slots)
    command.push_back(std::to_string(static_cast<std::uint32_t>(slot)));

  // From here nothing may fail, since a keeper takes the end of its line for our death.
  WEFT_CHECK(watch_.start(ends[0]));
  {
    const Lock held(line_mutex_);
    line_ = std::move(ends[0]);
  }
  started_ = Clock::now();
  const Status started = orphan::start(command, descriptors);
  running_ = static_cast<bool>(started);
  if (!started) hang_up();
  return started;
}

void Keeper::hang_up() {
  running_ = false;
  watch_.stop();
  const Lock held(line_mutex_);
  line_ = {};
}

void Keeper::dismiss() {
  if (!line_) return;
  running_ = false;
  const NoCancel guard;
  (void)unix_socket::send(line_, unix_socket::bytes_of(Word::dismissed));
  pollfd end{.fd = line_.number()};
  poll(&end, 1, patience_with_keeper_ms);
  hang_up();
}

void Keeper::on_line() {
  if (Mailbox::read_letters(line_, owner_)) return;
  hang_up();
  attempts_left_ = Clock::now() - started_ < healthy_life ? attempts_left_ - 1 : keeper_attempts;
  if (attempts_left_ == 0) explain_absence("keeps ending");
  resume();
}

void Keeper::announce_reading() {
  if (pulse_.load()->exchange(Ledger::Pulse::reading) != Ledger::Pulse::watched) return;
  const Lock held(line_mutex_);
  (void)unix_socket::send(line_, unix_socket::bytes_of(Word::reading));
}

}  // namespace weft::link::udp
