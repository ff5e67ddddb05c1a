#include "noise.hpp"

#include "holdings.hpp"

namespace suite {
namespace {

constexpr std::uint64_t every_byte = 0x0101'0101'0101'0101;

Buffer word_at(std::uint64_t address) { return Buffer{}.at(address); }

UNWATCHED std::uint64_t next_in_use(std::uint64_t address, std::uint64_t end) {
  for (; address < end; address += 8) {
    const std::uint64_t word = *reinterpret_cast<const volatile std::uint64_t*>(address);
    if (word != 0 && word != Noise::writable_byte * every_byte &&
        word != Noise::readable_byte * every_byte)
      break;
  }
  return address;
}

}  // namespace

Noise::Noise(unsigned seed) : dice_(seed), areas_(mapped_memfds("weft")) {
  // Those are the program's own bytes, which a peer may be allowed to write.
  for (const Buffer& pages : mapped_memfds("weft-shared-pages"))
    std::erase_if(areas_, [&](const Buffer& area) { return area.data == pages.data; });
  look();
  EXPECT_FALSE(in_use_.empty()) << "Found no shared memory to scribble on";
}

void Noise::look() {
  const auto before = std::exchange(seen_, {});
  in_use_.clear();
  changed_.clear();
  for (const Buffer& area : areas_) {
    const std::uint64_t end = area.address() + area.size;
    for (std::uint64_t at = area.address(); (at = next_in_use(at, end)) < end; at += 8) {
      seen_.emplace_back(at, word_at(at).word());
      in_use_.push_back(at);
      if (!std::binary_search(before.begin(), before.end(), seen_.back())) changed_.push_back(at);
    }
  }
}

void Noise::dense() {
  const Buffer& area = areas_[dice_.below(areas_.size())];
  const std::size_t size = dice_.one_in(4) ? area.size : dice_.size_up_to(area.size);
  const Buffer stretch = area.slice(dice_.below(area.size - size + 1), size);
  dice_.one_in(4) ? stretch.clear() : void(stretch.fill(dice_.roll()));
}

void Noise::sparse() { mutate(in_use_); }

void Noise::recent() {
  look();
  mutate(changed_);
}

void Noise::mutate(const std::vector<std::uint64_t>& addresses) {
  for (std::size_t left = dice_.size_up_to(8); left > 0 && !addresses.empty(); --left) {
    const auto pick = [&] { return addresses[dice_.below(addresses.size())]; };
    const Buffer target = word_at(pick() ^ (dice_.one_in(4) ? 8 * dice_.below(8) : 0));
    const std::uint64_t old = target.word();
    const std::uint64_t amount = dice_.size_up_to(mib) << 32 * dice_.below(2);
    target.set_word(dice_.one_of<std::uint64_t>(
        {old ^ std::uint64_t{1} << dice_.below(64), old ^ dice_.below(256) << 8 * dice_.below(8),
         old + amount, old - amount, word_at(pick()).word(), dice_.roll(),
         dice_.one_of<std::uint64_t>({0, UINT32_MAX, UINT64_MAX})}));
  }
}

}  // namespace suite
