#include "link/local/direct_access.hpp"

#include <infiniband/verbs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory_map.hpp"
#include "base/threads.hpp"
#include "base/unix_socket.hpp"

namespace weft::link::local {
namespace {

using transport::Placed;

iovec at(std::uint64_t address, std::size_t length) {
  return {reinterpret_cast<void*>(address), length};
}

// Raw calls: these are no cancellation points, and no sanitizer reads the shared iovec again.
template <std::size_t count>
long process_vm(long call, pid_t owner, const iovec* local,
                const std::array<iovec, count>& remote) {
  return syscall(call, owner, local, 3, remote.data(), count, 0);
}
long positioned(long call, const Descriptor& memory, const iovec* data, std::uint64_t address) {
  return syscall(call, memory.number(), data, 2, address, 0);
}

}  // namespace

Result<std::unique_ptr<DirectAccess>> DirectAccess::accept(const Descriptor& socket,
                                                           const Message& grant,
                                                           std::vector<Descriptor> descriptors) {
  WEFT_TRY(owner, unix_socket::credentials(socket));
  // Differing PIDs mean differing namespaces, where the owner could not watch our threads.
  if (owner.uid != geteuid() || owner.pid != grant.pid || descriptors.empty()) return fail(EPERM);
  WEFT_TRY(page, Mapping::of_shared_behind_own_page(descriptors[0], sizeof(DirectPage)));
  return std::make_unique<DirectAccess>(
      owner.pid, grant.canary, std::move(page),
      descriptors.size() > 1 ? std::move(descriptors[1]) : Descriptor{});
}

DirectAccess::DirectAccess(pid_t owner, std::uint64_t canary, Mapping page, Descriptor memory)
    : owner_(owner),
      self_(getpid()),
      canary_(canary),
      mapping_(std::move(page)),
      page_(*reinterpret_cast<DirectPage*>(mapping_.data() + page_size())),
      local_(reinterpret_cast<iovec*>(&page_.gate.brake + 1) - 3),
      memory_(std::move(memory)) {}

void DirectAccess::enable() {
  if (std::exchange(enabled_, true)) return;
  std::byte probe{};
  const std::array local{iovec{&probe, 1}, iovec{}, iovec{}};
  const std::array remote{at(canary_, 1)};
  bulk_ = process_vm(SYS_process_vm_readv, owner_, local.data(), remote) == 1 &&
          process_vm(SYS_process_vm_writev, owner_, local.data(), remote) == 1;
  if (memory_ && positioned(SYS_pwritev, memory_, local.data(), canary_) != 1) memory_ = {};
  page_.holder_can_fetch.store(bulk_ ? 1 : 0);
}

void DirectAccess::map_share(const Message& share, const Descriptor& memfd) {
  std::erase_if(views_,
                [&](const View& view) { return view.place == share.slot || !is_live(view); });
  if (share.slot >= DirectPage::share_count) return;
  const DirectPage::PublishedShare& published = page_.shares[share.slot];
  // A copy that is torn by a newer share is never live.
  View view{share.slot, 0, published.start, published.length};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  view.seal = seal_over(share.canary, view.start, view.length);
  Result<Mapping> pages = Mapping::of_shared(memfd, view.length);
  if (!pages || !is_live(view)) return;
  view.pages = std::move(*pages);
  views_.push_back(std::move(view));
}

std::optional<DirectAccess::Permit> DirectAccess::find(
    const transport::LeasedAccess& access) const {
  if (!enabled_) return std::nullopt;
  const DirectPage::PublishedLease& published =
      page_.leases[DirectPage::place_of(access.responder, access.key)];
  const std::uint64_t seal = published.seal.load(std::memory_order_acquire);
  const transport::Lease lease = published.lease;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const std::uint64_t offset = access.address - lease.start;
  if (seal == 0 || lease.responder != access.responder || lease.requester != access.requester ||
      lease.key != access.key || (lease.rights & access.right) == 0 || offset > lease.length ||
      access.length > lease.length - offset || seal != seal_of(published.serial, lease)) {
    return std::nullopt;
  }
  const Permit permit{&published.seal, seal, lease.memory + offset};
  for (const View& view : views_) {
    const std::uint64_t within = permit.address - view.start;
    if (within < view.length && access.length <= view.length - within && is_live(view))
      return Permit{permit.word, seal, permit.address, &view};
  }
  if (!bulk_ && !(memory_ && access.length <= small_access)) return std::nullopt;
  return permit;
}

bool DirectAccess::use_lease(const transport::LeasedAccess& access, const Segments& local) {
  std::optional<Permit> permit = find(access);
  const auto plain = [](const Segment& segment) { return segment.backing == Backing::mapped; };
  if (!permit || !std::all_of(local.begin(), local.end(), plain)) return false;
  if (permit->view != nullptr) return copy_shared(*permit, access, local);
  std::uint32_t left = access.length;
  for (const Segment& segment : local) {
    left -= segment.length;
    const Placed placed = access.right == IBV_ACCESS_REMOTE_READ
                              ? read(*permit, segment)
                              : write(*permit, segment, left == 0);
    if (placed != Placed::done) return false;
    permit->address += segment.length;
  }
  return true;
}

bool DirectAccess::copy_shared(const Permit& permit, const transport::LeasedAccess& access,
                               const Segments& local) {
  const View& view = *permit.view;
  DirectPage::Gate& gate = page_.gate;
  gate.share.store(view.place + 1, std::memory_order_relaxed);
  gate.lease.store(DirectPage::place_of(access.responder, access.key), std::memory_order_relaxed);
  gate.occupant.store(std::uint64_t{++entries_} << 32 | thread_id(self_));
  bool done = permit.word->load() == permit.seal && is_live(view);
  std::byte* remote = view.pages.data() + (permit.address - view.start);
  for (const Segment* segment = local.begin(); done && segment != local.end(); ++segment) {
    if (access.right == IBV_ACCESS_REMOTE_READ) {
      fill(*segment, remote);
    } else {
      fill(plain_segment(remote, segment->length), segment->data);
    }
    remote += segment->length;
  }
  done = done && is_live(view);
  gate.occupant.store(0, std::memory_order_release);
  return done;
}

Placed DirectAccess::fetch(const Reference& reference, std::uint32_t offset, const Segment& into) {
  if (!bulk_ || std::uint64_t{offset} + into.length > reference.length) return Placed::withdrawn;
  return read({&page_.claim_for(reference.serial), seal_of(reference), reference.address + offset},
              into);
}

// The tail goes by way of our own memory, so that it lands last.
Placed DirectAccess::read(const Permit& permit, const Segment& into) {
  std::array<std::byte, 1 + small_access> buffer;
  std::byte* const tail = &buffer[1];
  const bool small = memory_ && into.length <= small_access;
  const std::uint32_t tail_length = small ? into.length : std::min(into.length, 8U);
  const std::uint32_t body = into.length - tail_length;
  const Placed placed =
      small ? through_gate(permit, {}, {tail, tail_length},
                           [&](const iovec* local) {
                             return positioned(SYS_preadv, memory_, local + 1, permit.address);
                           })
            : through_gate(permit, {buffer.data(), 1 + tail_length}, {into.data, body},
                           [&](const iovec* local) {
                             return process_vm(
                                 SYS_process_vm_readv, owner_, local,
                                 std::array{at(canary_, 1), at(permit.address + body, tail_length),
                                            at(permit.address, body)});
                           });
  if (placed != Placed::done) return placed;
  return fill({into.data + body, tail_length, into.key, into.backing}, tail) ? Placed::done
                                                                             : Placed::fault;
}

Placed DirectAccess::write(const Permit& permit, const Segment& from, bool ends_message) {
  constexpr std::size_t word = 8;
  const std::uint64_t end = permit.address + from.length;
  const std::size_t tail = !ends_message || is_one_word(permit.address, from.length) ? 0
                           : end % word == 0 && from.length > word                   ? word
                                                                                     : 1;
  const std::size_t body = from.length - tail;
  if (bulk_ && (!memory_ || tail != 0 || from.length > small_access)) {
    std::byte scratch{};
    return through_gate(permit, {&scratch, 1}, {from.data, from.length}, [&](const iovec* local) {
      return process_vm(SYS_process_vm_writev, owner_, local,
                        std::array{at(canary_, 1), at(permit.address, body), at(end - tail, tail)});
    });
  }
  const Placed placed = write_through_descriptor(permit, from.data, body);
  if (placed != Placed::done || tail == 0) return placed;
  return write_through_descriptor({permit.word, permit.seal, end - tail}, from.data + body, tail);
}

Placed DirectAccess::write_through_descriptor(const Permit& permit, std::byte* from,
                                              std::size_t length) {
  return through_gate(permit, {}, {from, length}, [&](const iovec* local) {
    return positioned(SYS_pwritev, memory_, local + 1, permit.address);
  });
}

template <class Call>
Placed DirectAccess::through_gate(const Permit& permit, iovec scratch, iovec data, Call call) {
  DirectPage::Gate& gate = page_.gate;
  local_[0] = scratch;
  local_[1] = data;
  // The revocation of something else can spoil an attempt, but hardly this many.
  constexpr int attempts = 16;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    gate.share.store(0, std::memory_order_relaxed);
    gate.brake.store(0, std::memory_order_relaxed);
    gate.occupant.store(std::uint64_t{++entries_} << 32 | thread_id(self_));
    const bool permitted = permit.word->load() == permit.seal;
    const long count = permitted ? call(local_) : 0;
    const bool spoiled = gate.brake.load() != 0;
    gate.occupant.store(0, std::memory_order_release);

    if (!permitted) break;
    if (std::cmp_equal(count, scratch.iov_len + data.iov_len)) return Placed::done;
    if (spoiled) continue;
    if (count > 0) return Placed::fault;
    // Not even the canary: the owner has gone, or has put itself out of reach.
    if (scratch.iov_len != 0) {
      bulk_ = false;
      page_.holder_can_fetch.store(0);
    }
    break;
  }
  return Placed::withdrawn;
}

}  // namespace weft::link::local
