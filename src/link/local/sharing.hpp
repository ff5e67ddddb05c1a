// --share-pages: which regions' pages lie in memfds, for peers to map.
#pragma once

#include <functional>
#include <map>

#include "base/shared_pages.hpp"
#include "link/local/direct_page.hpp"

namespace weft::link::local {

class Sharing : Pinned {
 public:
  struct Share {
    std::uint64_t serial = 0;
    std::uint32_t key = 0;
    std::unique_ptr<SharedPages> pages;
  };
  struct Hooks {
    /// Returns once no peer reaches memory through the key.
    std::function<void(std::uint32_t key)> revoke;
    /// Tells every peer that its mapping of the share at this place is void.
    std::function<void(std::size_t place)> withdraw;
  };

  explicit Sharing(Hooks hooks) : hooks_(std::move(hooks)) {}

  /// Call for every region. Its whole pages move if it is `wanted`, overlaps no other, and a place
  /// is free.
  void add_region(std::uint32_t key, std::uintptr_t start, std::uint64_t length, bool wanted);
  /// Its key must have been revoked.
  void remove_region(std::uint32_t key, std::uintptr_t start);
  /// The program is about to unmap or move this range, so the shares in it become private again.
  void unshare(std::uintptr_t start, std::uintptr_t end);
  /// Moves the pages back now, out of the reach of a peer that is stopped in the midst of a copy.
  void take_back(std::size_t place);

  const std::array<Share, DirectPage::share_count>& shares() const { return shares_; }
  /// A forked child must get a copy, as of any private memory. Until end_fork() nothing is shared
  /// anew, so the lock can be released in between.
  std::vector<PrivateCopies> begin_fork();
  void end_fork() { forks_ -= std::min(forks_, 1); }

 private:
  struct Extent {
    std::uintptr_t end;
    std::uint32_t key;
  };

  /// Gives `visit` the key of each region that overlaps the range, until it says true.
  template <class Visit>
  bool any_region_over(std::uintptr_t start, std::uintptr_t end, Visit visit) const;

  void revoke_and_take_back(std::size_t place);

  Hooks hooks_;
  std::multimap<std::uintptr_t, Extent> regions_;
  std::uint64_t longest_region_ = 0;
  std::uint64_t last_serial_ = 0;
  int forks_ = 0;
  std::array<Share, DirectPage::share_count> shares_;
};

}  // namespace weft::link::local
