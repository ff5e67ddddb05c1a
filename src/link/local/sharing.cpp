#include "link/local/sharing.hpp"

#include <algorithm>

namespace weft::link::local {

template <class Visit>
bool Sharing::any_region_over(std::uintptr_t start, std::uintptr_t end, Visit visit) const {
  for (auto entry = std::make_reverse_iterator(regions_.lower_bound(end));
       entry != regions_.rend() && entry->first + longest_region_ > start; ++entry) {
    if (entry->second.end > start && visit(entry->second.key)) return true;
  }
  return false;
}

void Sharing::add_region(std::uint32_t key, std::uintptr_t start, std::uint64_t length,
                         bool wanted) {
  const std::uintptr_t page = page_size();
  const std::uintptr_t first = (start + page - 1) & ~(page - 1);
  const std::uintptr_t end = (start + length) & ~(page - 1);
  auto* const free = std::ranges::find(shares_, 0U, &Share::serial);
  if (wanted && forks_ == 0 && first < end && free != shares_.end() &&
      !any_region_over(first, end, [](std::uint32_t /*other*/) { return true; })) {
    if (auto pages = SharedPages::move_out(first, end - first))
      *free = {++last_serial_, key, std::move(*pages)};
  }
  regions_.emplace(start, Extent{start + length, key});
  longest_region_ = std::max(longest_region_, length);
}

void Sharing::remove_region(std::uint32_t key, std::uintptr_t start) {
  const auto [first, last] = regions_.equal_range(start);
  const auto found =
      std::find_if(first, last, [&](const auto& entry) { return entry.second.key == key; });
  if (found != last) regions_.erase(found);

  const auto* const share = std::ranges::find(shares_, key, &Share::key);
  if (share != shares_.end()) revoke_and_take_back(share - shares_.begin());
}

void Sharing::unshare(std::uintptr_t start, std::uintptr_t end) {
  for (std::size_t place = 0; place < shares_.size(); ++place) {
    const SharedPages* const pages = shares_[place].pages.get();
    if (pages != nullptr && pages->start() < end && start < pages->start() + pages->length())
      revoke_and_take_back(place);
  }
}

// Regions that came later may cover these pages, and their peers must not write during the move.
void Sharing::revoke_and_take_back(std::size_t place) {
  const SharedPages& pages = *shares_[place].pages;
  any_region_over(pages.start(), pages.start() + pages.length(), [&](std::uint32_t other) {
    hooks_.revoke(other);
    return false;
  });
  take_back(place);
}

void Sharing::take_back(std::size_t place) {
  if (shares_[place].serial == 0) return;
  const Share leaving = std::exchange(shares_[place], {});
  hooks_.withdraw(place);
}

std::vector<PrivateCopies> Sharing::begin_fork() {
  ++forks_;
  std::vector<PrivateCopies> copies;
  for (const Share& share : shares_) {
    if (share.pages) copies.push_back(share.pages->make_copies());
  }
  return copies;
}

}  // namespace weft::link::local
