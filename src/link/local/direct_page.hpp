// The memory through which an owner tells one trusted peer, the holder, what it may touch directly.
//
// Every direct access is guarded by a word: the seal of a lease, or of a claim. The holder enters
// the gate, checks the word, and makes one system call whose last iovec has its length in the gate.
// To revoke, the owner changes the word and then, if the gate is occupied, makes that length
// invalid. A holder that was stopped before its call will then copy nothing, so the owner need only
// wait for one that is really running.
//
// A stray write here must not lead a copy astray. So a seal is a digest of the terms that it
// guards, and no address or length that the kernel follows lies in this page.
//
// A copy to or from shared pages is a memcpy, which nothing can cut short. If the holder is stopped
// in one, the owner takes those pages back, and the rest of the copy goes nowhere.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "link/local/frame.hpp"
#include "transport/link.hpp"

namespace weft::link::local {

/// Never 0.
template <class... Words>
std::uint64_t seal_over(Words... words) {
  std::uint64_t sum = 0;
  ((sum = std::rotl((sum ^ words) * 0x9E37'79B9'7F4A'7C15, 29)), ...);
  return sum * 0xD6E8'FEB8'6659'FD93 + (sum == 0 ? 1 : 0);
}

inline std::uint64_t seal_of(std::uint64_t serial, const transport::Lease& lease) {
  return seal_over(serial, std::uint64_t{lease.responder.value} << 32 | lease.requester.value,
                   std::uint64_t{lease.key} << 32 | lease.rights, lease.start, lease.length,
                   lease.memory);
}

inline std::uint64_t seal_of(const Reference& reference) {
  return seal_over(reference.serial, reference.address, reference.length);
}

struct DirectPage {
  static constexpr std::size_t lease_count = 256;
  static constexpr std::size_t claim_count = 64;
  static constexpr std::size_t share_count = 64;

  struct alignas(64) PublishedLease {
    std::atomic<std::uint64_t> seal;  // 0 while there is none
    std::uint64_t serial;
    transport::Lease lease;
  };

  struct PublishedShare {
    std::atomic<std::uint64_t> seal;  // 0 while there is none
    std::uint64_t start;
    std::uint64_t length;
  };

  struct alignas(128) Gate {
    /// The length of an iovec at address 0, whose other half lies in the holder's page before this
    /// one. While it is negative the kernel refuses the whole call; other values do nothing.
    std::atomic<std::size_t> brake;
    /// A count of entries above the holder's thread id; 0 while nobody is inside.
    std::atomic<std::uint64_t> occupant;
    /// For a memcpy, the place of the share plus one, and of the lease. Otherwise `share` is 0.
    std::atomic<std::uint32_t> share;
    std::atomic<std::uint32_t> lease;
  };

  static std::size_t place_of(wire::Qpn responder, std::uint32_t key) {
    return (responder.value + (key >> 8)) % lease_count;
  }
  std::atomic<std::uint64_t>& claim_for(std::uint64_t serial) {
    return claims[serial % claim_count];
  }

  Gate gate;  // first, for the sake of its brake
  std::array<PublishedLease, lease_count> leases;
  std::array<std::atomic<std::uint64_t>, claim_count> claims;
  /// Set by the holder while it can take payloads by reference.
  alignas(128) std::atomic<std::uint32_t> holder_can_fetch;
  alignas(128) std::array<PublishedShare, share_count> shares;
};

}  // namespace weft::link::local
