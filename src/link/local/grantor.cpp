#include "link/local/grantor.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/no_cancel.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "base/threads.hpp"
#include "base/unix_socket.hpp"
#include "link/local/channel.hpp"

namespace weft::link::local {
namespace {

using namespace std::chrono_literals;

// A holder that stays inside the gate this long is lying, or frozen outside its system call.
constexpr Duration longest_copy = 10s;

enum class Activity { running, resting, gone };

/// In doubt, as when /proc has gone out of reach, a thread counts as running.
Activity activity_of(pid_t process, pid_t thread) {
  if (syscall(SYS_tgkill, process, thread, 0) != 0 && errno != EPERM) return Activity::gone;
  const Result<char> state = thread_state(process, thread);
  if (!state || *state == 'R' || *state == 'D' || !proc_is_ours()) return Activity::running;
  return *state == 'Z' || *state == 'X' ? Activity::gone : Activity::resting;
}

}  // namespace

Result<std::unique_ptr<Grantor>> Grantor::grant(Line& line, Ends ends, Sharing& sharing) {
  WEFT_TRY(holder, unix_socket::credentials(line.socket()));
  if (holder.uid != geteuid() || holder.pid == 0 || !proc_is_ours() ||
      !thread_state(holder.pid, holder.pid)) {
    return fail(EPERM);
  }
  WEFT_TRY(memfd, make_sealed_memfd("weft-direct", sizeof(DirectPage)));
  WEFT_TRY(page, Mapping::of_shared(memfd, sizeof(DirectPage)));
  WEFT_TRY(canary, Mapping::page_at_random_address(Random().next64()));
  const Message message{.kind = Message::grant,
                        .ends = ends,
                        .pid = getpid(),
                        .word = reinterpret_cast<std::uintptr_t>(canary.data())};
  auto grantor = std::make_unique<Grantor>(line, ends, sharing, holder.pid, std::move(page),
                                           std::move(canary));

  WEFT_CHECK(line.post(message, std::array{memfd.number()}));
  return grantor;
}

Grantor::Grantor(Line& line, Ends ends, Sharing& sharing, pid_t holder, Mapping page,
                 Mapping canary)
    : line_(line),
      ends_(ends),
      sharing_(sharing),
      holder_(holder),
      mapping_(std::move(page)),
      canary_(std::move(canary)),
      page_(mapping_.as<DirectPage>()) {}

Grantor::~Grantor() {
  withdraw([](const transport::Lease&) { return true; }, [](const Claim&) { return true; });
}

void Grantor::publish(std::size_t place, const transport::Lease& lease) {
  if (!leasing_) return;
  DirectPage::PublishedLease& published = page_.leases[place];
  if (leases_[place].key != 0) {
    published.seal.store(0);
    // The record of a lease that is in use must stay, for its revocation to find.
    if (clear_gate() == place) return;
  }
  publish_shares_under(lease);
  leases_[place] = published.lease = lease;
  published.serial = ++lease_serial_;
  published.seal.store(seal_of(lease_serial_, lease), std::memory_order_release);
}

void Grantor::publish_shares_under(const transport::Lease& lease) {
  // A second mapping in this process would pass for the program's own.
  if (holder_ == getpid()) return;
  for (std::uint32_t place = 0; place < DirectPage::share_count; ++place) {
    const auto& [serial, key, pages] = sharing_.shares()[place];
    DirectPage::PublishedShare& published = page_.shares[place];
    if (serial == 0 || pages->start() >= lease.memory + lease.length ||
        pages->start() + pages->length() <= lease.memory) {
      continue;
    }
    const std::uint64_t seal = seal_over(serial, pages->start(), pages->length());
    // The kernel checks no access to a mapping, so the holder must still be our user now.
    if (published.seal.load() == seal || !is_of_our_user(holder_)) continue;
    published.start = pages->start();
    published.length = pages->length();
    published.seal.store(seal);
    const Message message{.kind = Message::share, .ends = ends_, .number = place, .word = serial};
    if (!line_.post(message, std::array{pages->memfd().number()})) {
      published.seal.store(0);
    }
  }
}

void Grantor::withdraw_share(std::size_t place) {
  if (page_.shares[place].seal.exchange(0) != 0) clear_gate();
}

std::optional<std::uint32_t> Grantor::claim_busy_until() const {
  if (claim_serial_ < DirectPage::claim_count) return std::nullopt;
  return claims_[(claim_serial_ + 1) % DirectPage::claim_count].frame_end;
}

Reference Grantor::claim(wire::Qpn sender, const Segment& payload, std::uint32_t frame_end) {
  const std::uint64_t serial = ++claim_serial_;
  claims_[serial % DirectPage::claim_count] = {true, sender, payload.key, frame_end};
  const Reference reference{reinterpret_cast<std::uintptr_t>(payload.data), payload.length, serial};
  page_.claim_for(serial).store(seal_of(reference), std::memory_order_release);
  return reference;
}

void Grantor::revoke(std::uint32_t key) {
  withdraw([&](const transport::Lease& lease) { return lease.key == key; },
           [&](const Claim& claim) { return claim.key == key; });
}

void Grantor::end_leases() {
  leasing_ = false;
  withdraw([](const transport::Lease&) { return true; }, [](const Claim&) { return false; });
}

void Grantor::recall(wire::Qpn owner, transport::Recall what) {
  withdraw([&](const transport::Lease& lease) { return lease.responder == owner; },
           [&](const Claim& claim) {
             return what == transport::Recall::leases_and_requests && claim.sender == owner;
           });
}

template <class LeaseMatches, class ClaimMatches>
void Grantor::withdraw(LeaseMatches lease_matches, ClaimMatches claim_matches) {
  bool any = false;
  for (std::size_t place = 0; lease_serial_ != 0 && place < leases_.size(); ++place) {
    if (leases_[place].key == 0 || !lease_matches(leases_[place])) continue;
    leases_[place] = {};
    page_.leases[place].seal.store(0);
    any = true;
  }
  for (std::size_t place = 0; claim_serial_ != 0 && place < claims_.size(); ++place) {
    if (!claims_[place].live || !claim_matches(claims_[place])) continue;
    claims_[place].live = false;
    page_.claims[place].store(0);
    any = true;
  }
  if (!any) return;
  if (const auto in_use = clear_gate(); in_use && leases_[*in_use].key == 0)
    sharing_.take_back((page_.gate.share.load() - 1) % DirectPage::share_count);
}

// The guard word was changed by a sequentially consistent store, and the holder enters the gate
// by one. So either it sees the change, or we see it inside.
std::optional<std::size_t> Grantor::clear_gate() {
  const std::uint64_t occupant = page_.gate.occupant.load();
  if (occupant == 0) return std::nullopt;
  page_.gate.brake.store(SIZE_MAX);
  const auto thread = static_cast<pid_t>(occupant);
  const Instant give_up = Clock::now() + longest_copy;
  while (page_.gate.occupant.load() == occupant && occupant != given_up_on_ &&
         activity_of(holder_, thread) == Activity::running &&
         !unix_socket::is_hung_up(line_.socket())) {
    if (Clock::now() >= give_up) given_up_on_ = occupant;
    sched_yield();
  }
  if (page_.gate.occupant.load() != occupant || page_.gate.share.load() == 0 ||
      activity_of(holder_, thread) == Activity::gone) {
    return std::nullopt;
  }
  return page_.gate.lease.load() % DirectPage::lease_count;
}

}  // namespace weft::link::local
