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
// Up to here a copy costs less than a second iovec does.
constexpr std::uint32_t buffered_bytes = 4096;

/// Whether each copy takes whole words of the peer's memory, as an adapter does.
bool keeps_words(std::uint64_t address, const transport::LeasedAccess& access,
                 const Segments& local, bool by_kernel) {
  for (const Segment& segment : local) {
    // A page fault on our side stops the kernel there.
    const bool crosses_page =
        reinterpret_cast<std::uintptr_t>(segment.data) % page_size() + segment.length > page_size();
    const bool cut_locally = access.right == IBV_ACCESS_REMOTE_READ
                                 ? !by_kernel || segment.length > buffered_bytes
                                 : by_kernel && (crosses_page || kernel_cuts_by_source);
    if ((&segment != local.begin() && address % word_size != 0) ||
        (cut_locally && offset_in_word(segment.data) != address % word_size) ||
        (by_kernel && !kernel_keeps_words(address, segment.length))) {
      return false;
    }
    address += segment.length;
  }
  return true;
}

}  // namespace

Result<std::unique_ptr<DirectAccess>> DirectAccess::accept(const Descriptor& socket,
                                                           const Message& grant,
                                                           const Descriptor& page) {
  WEFT_TRY(owner, unix_socket::credentials(socket));
  // Differing PIDs mean differing namespaces, where the owner could not watch our threads.
  if (owner.uid != geteuid() || owner.pid != grant.pid) return fail(EPERM);
  WEFT_TRY(mapping, Mapping::of_shared_behind_own_page(page, sizeof(DirectPage)));
  return std::make_unique<DirectAccess>(owner.pid, grant.word, std::move(mapping));
}

DirectAccess::DirectAccess(pid_t owner, std::uint64_t canary, Mapping page)
    : owner_(owner),
      self_(getpid()),
      canary_(canary),
      mapping_(std::move(page)),
      page_(*reinterpret_cast<DirectPage*>(mapping_.data() + page_size())),
      local_(reinterpret_cast<iovec*>(&page_.gate.brake + 1) - 3) {}

void DirectAccess::enable() {
  if (std::exchange(enabled_, true)) return;
  std::byte probe{};
  const std::array local{iovec{&probe, 1}, iovec{}, iovec{}};
  const std::array remote{at(canary_, 1)};
  allowed_ = process_vm(SYS_process_vm_readv, owner_, local.data(), remote) == 1 &&
             process_vm(SYS_process_vm_writev, owner_, local.data(), remote) == 1;
  page_.holder_can_fetch.store(allowed_ ? 1 : 0);
}

void DirectAccess::map_share(const Message& share, const Descriptor& memfd) {
  std::erase_if(views_,
                [&](const View& view) { return view.place == share.number || !is_live(view); });
  if (share.number >= DirectPage::share_count) return;
  const DirectPage::PublishedShare& published = page_.shares[share.number];
  // A copy that is torn by a newer share is never live.
  View view{share.number, 0, published.start, published.length};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  view.seal = seal_over(share.word, view.start, view.length);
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
  if (!allowed_) return std::nullopt;
  return permit;
}

bool DirectAccess::use_lease(const transport::LeasedAccess& access, const Segments& local) {
  std::optional<Permit> permit = find(access);
  if (!permit) return false;
  const bool by_kernel = permit->view == nullptr;
  const auto suits = [&](const Segment& segment) {
    return by_kernel ? peers_can_reach(segment.backing) : segment.backing == nullptr;
  };
  if (!std::all_of(local.begin(), local.end(), suits) ||
      !keeps_words(permit->address, access, local, by_kernel)) {
    return false;
  }
  if (!by_kernel) return copy_shared(*permit, access, local);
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
  if (!allowed_ || std::uint64_t{offset} + into.length > reference.length) return Placed::withdrawn;
  return read({&page_.claim_for(reference.serial), seal_of(reference), reference.address + offset},
              into);
}

// The kernel fills whole words only. The rest goes by way of our own memory, the last word too, so
// that it lands last. The kernel also pauses at each page of the source, which must cut no word
// here.
Placed DirectAccess::read(Permit permit, Segment into) {
  const bool in_place =
      offset_in_word(into.data) == permit.address % word_size &&
      (into.backing == nullptr || into.backing->reach() != Backing::Reach::nobody);
  while (into.length > buffered_bytes && (!in_place || offset_in_word(into.data) != 0)) {
    const std::uint32_t count = std::min<std::size_t>(
        into.length, (in_place ? word_size : buffer_.size()) - offset_in_word(into.data));
    const Placed placed = read_through_buffer(permit, into.part(0, count));
    if (placed != Placed::done || count == into.length) return placed;
    permit.address += count;
    into = into.part(count, into.length - count);
  }
  if (into.length <= buffered_bytes) return read_through_buffer(permit, into);
  const std::uint32_t body = (into.length - 1) / word_size * word_size;
  const std::uint32_t tail = into.length - body;
  std::array<std::byte, 1 + word_size> scratch;
  const Placed placed =
      through_gate(permit, {scratch.data(), 1 + tail}, {into.data, body}, [&](const iovec* local) {
        return process_vm(
            SYS_process_vm_readv, owner_, local,
            std::array{at(canary_, 1), at(permit.address + body, tail), at(permit.address, body)});
      });
  if (placed != Placed::done) return placed;
  return fill(into.part(body, tail), &scratch[1]) ? Placed::done : Placed::fault;
}

Placed DirectAccess::read_through_buffer(const Permit& permit, const Segment& into) {
  std::byte scratch{};
  const Placed placed =
      through_gate(permit, {&scratch, 1}, {buffer_.data(), into.length}, [&](const iovec* local) {
        return process_vm(SYS_process_vm_readv, owner_, local,
                          std::array{at(canary_, 1), at(permit.address, into.length)});
      });
  if (placed != Placed::done) return placed;
  return fill(into, buffer_.data()) ? Placed::done : Placed::fault;
}

// The last word has an iovec of its own, so that it lands last.
Placed DirectAccess::write(const Permit& permit, const Segment& from, bool ends_message) {
  const std::uint64_t end = permit.address + from.length;
  const std::uint64_t last_word = (end - 1) / word_size * word_size;
  const std::size_t tail = ends_message && last_word > permit.address ? end - last_word : 0;
  std::byte scratch{};
  return through_gate(permit, {&scratch, 1}, {from.data, from.length}, [&](const iovec* local) {
    return process_vm(
        SYS_process_vm_writev, owner_, local,
        std::array{at(canary_, 1), at(permit.address, from.length - tail), at(end - tail, tail)});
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
    // Not even the canary: the owner has gone, or the kernel no longer allows it.
    allowed_ = false;
    page_.holder_can_fetch.store(0);
    break;
  }
  return Placed::withdrawn;
}

}  // namespace weft::link::local
