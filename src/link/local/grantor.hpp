// The owner's side of direct access: what one peer has been allowed to touch, and taking it back.
#pragma once

#include <memory>
#include <optional>

#include "base/mapping.hpp"
#include "base/random.hpp"
#include "link/local/direct_page.hpp"
#include "link/local/frame.hpp"
#include "link/local/line.hpp"
#include "link/local/sharing.hpp"

namespace weft::link::local {

class Grantor : Pinned {
 public:
  /// Sends the grant for the channel between `ends`. Fails unless its other end is a process of
  /// this user that we can watch, since revocation depends on that. The line must outlive the
  /// grantor.
  static Result<std::unique_ptr<Grantor>> grant(Line& line, Ends ends, Sharing& sharing);
  Grantor(Line& line, Ends ends, Sharing& sharing, pid_t holder, Mapping page, Mapping canary);
  ~Grantor();

  pid_t holder() const { return holder_; }
  bool holder_can_fetch() const {
    return page_.holder_can_fetch.load(std::memory_order_relaxed) != 0;
  }

  void offer(const transport::Lease& lease) {
    const std::size_t place = DirectPage::place_of(lease.responder, lease.key);
    if (leases_[place] != lease) [[unlikely]] {
      publish(place, lease);
    }
  }

  /// The ring position that the reader must have passed before claim() may be called.
  std::optional<std::uint32_t> claim_busy_until() const;
  /// Lets the holder read `payload` for the frame that ends at `frame_end`.
  Reference claim(wire::Qpn sender, const Segment& payload, std::uint32_t frame_end);

  // These return once the holder can no longer touch what they name.
  void revoke(std::uint32_t key);
  /// And later offers are ignored.
  void end_leases();
  void recall(wire::Qpn owner, transport::Recall what);
  void withdraw_share(std::size_t place);

 private:
  struct Claim {
    bool live = false;
    wire::Qpn sender{};
    std::uint32_t key = 0;
    std::uint32_t frame_end = 0;
  };

  void publish(std::size_t place, const transport::Lease& lease);
  template <class LeaseMatches, class ClaimMatches>
  void withdraw(LeaseMatches lease_matches, ClaimMatches claim_matches);
  void publish_shares_under(const transport::Lease& lease);
  /// Gives the place of the lease under which the holder is stopped in a memcpy, if it is.
  std::optional<std::size_t> clear_gate();

  Line& line_;
  Ends ends_;
  Sharing& sharing_;
  pid_t holder_;
  Mapping mapping_;
  Mapping canary_;
  DirectPage& page_;
  // Our own record, since the holder can write to the page. A lease with key 0 is no lease.
  std::array<transport::Lease, DirectPage::lease_count> leases_{};
  std::array<Claim, DirectPage::claim_count> claims_{};
  std::uint64_t lease_serial_ = 0;
  std::uint64_t claim_serial_ = 0;
  std::uint64_t given_up_on_ = 0;  // an occupant of the gate that has had its time
  bool leasing_ = true;
};

}  // namespace weft::link::local
