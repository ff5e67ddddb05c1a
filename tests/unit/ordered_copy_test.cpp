// Copies that keep words whole and in order, and the seam between the parts of a message.

#include "base/ordered_copy.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "../verbs/harness/stepping.hpp"
#include "transport/seam.hpp"

namespace weft::test {
namespace {

constexpr std::size_t copy_room = 4352;

struct alignas(64) CopyArea : std::array<std::byte, copy_room> {
  /// No byte is zero.
  static CopyArea numbered() {
    CopyArea area{};
    for (std::size_t at = 0; at < copy_room; ++at) area[at] = std::byte(at % 251 + 1);
    return area;
  }
};

/// The size of the widest aligned word that starts at `at` and does not pass `end`.
std::size_t word_at(std::size_t at, std::size_t end) {
  std::size_t size = word_size;
  while (at % size != 0 || end - at < size) size /= 2;
  return size;
}

/// Whether what has landed in a blank range is a run of whole words from its start.
bool is_whole_words(const CopyArea& area, std::size_t start, std::size_t end) {
  std::size_t at = start;
  while (at < end && area[at] != std::byte{}) {
    for (const std::size_t next = at + word_at(at, end); at < next; ++at) {
      if (area[at] == std::byte{}) return false;
    }
  }
  static const CopyArea blank{};
  return std::memcmp(&area[at], blank.data(), end - at) == 0;
}

TEST(OrderedCopy, MovesExactlyTheRangeAtAnyAlignment) {
  const CopyArea from = CopyArea::numbered();
  std::vector<std::size_t> lengths(41);
  std::iota(lengths.begin(), lengths.end(), 0);
  lengths.insert(lengths.end(), {191, 192, 193, 207, 256, 2047, 2048, 2049, 2113, 2175, 4097});
  for (const auto copy : {store_in_order, load_in_order}) {
    for (std::size_t to_offset = 0; to_offset < 64; ++to_offset) {
      for (const std::size_t from_offset : {to_offset, (7 * to_offset + 3) % 64}) {
        for (const std::size_t length : lengths) {
          CopyArea got{};
          CopyArea wanted{};
          copy(&got[to_offset], &from[from_offset], length);
          std::memcpy(&wanted[to_offset], &from[from_offset], length);
          ASSERT_EQ(std::memcmp(got.data(), wanted.data(), copy_room), 0)
              << length << " bytes from " << from_offset << " to " << to_offset;
        }
      }
    }
  }
}

#ifdef SUITE_CAN_STEP

using suite::step_through;

void for_each_stepped_range(const std::function<void(std::size_t start, std::size_t end)>& check) {
  for (std::size_t start = 0; start < 16; ++start) {
    for (const std::size_t length : {2, 3, 4, 7, 8, 15, 33}) check(start, start + length);
  }
  for (const std::size_t start : {0, 5, 24}) {
    for (const std::size_t length : {200, 511, 2200}) check(start, start + length);
  }
}

TEST(OrderedCopy, StoresWholeWordsInRisingOrder) {
  const CopyArea from = CopyArea::numbered();
  for_each_stepped_range([&](std::size_t start, std::size_t end) {
    CopyArea to{};
    int looks = 0;
    int flaws = 0;
    step_through([&] { store_in_order(&to[start], &from[3], end - start); },
                 [&] {
                   ++looks;
                   flaws += is_whole_words(to, start, end) ? 0 : 1;
                 });
    EXPECT_GT(looks, 0);
    EXPECT_EQ(flaws, 0) << start << " to " << end;
  });
}

TEST(OrderedCopy, LoadsEachWordAtOneMoment) {
  for_each_stepped_range([&](std::size_t start, std::size_t end) {
    CopyArea from{};
    CopyArea to{};
    int moment = 0;
    step_through([&] { load_in_order(&to[3], &from[start], end - start); },
                 [&] { std::memset(from.data(), ++moment % 255 + 1, end); });
    for (std::size_t at = start; at < end; at += word_at(at, end)) {
      const std::byte* const word = &to[3 + at - start];
      EXPECT_NE(*word, std::byte{});
      EXPECT_EQ(std::memcmp(word, word + 1, word_at(at, end) - 1), 0) << at << " of " << end;
    }
  });
}

#endif

class WordSeam : public testing::Test {
 protected:
  WordSeam() { keys_.add(grant_); }

  /// Places the bytes of the message that belong in these ranges of the memory.
  void place(std::initializer_list<std::pair<std::size_t, std::size_t>> ranges, bool more) {
    Segments into;
    std::vector<std::byte> payload;
    for (const auto& [start, end] : ranges) {
      into.add(verbs::KeyTable::segment_of(grant_, start, end - start));
      payload.insert(payload.end(), &message_[start], &message_[end]);
    }
    EXPECT_EQ(seam_.place(transport::Payload(payload.data()), into, more), transport::Placed::done);
  }

  bool holds_only(std::initializer_list<std::pair<std::size_t, std::size_t>> ranges) const {
    CopyArea wanted{};
    for (const auto& [start, end] : ranges)
      std::memcpy(&wanted[start], &message_[start], end - start);
    return std::memcmp(memory_.data(), wanted.data(), copy_room) == 0;
  }

  const CopyArea message_ = CopyArea::numbered();
  CopyArea memory_{};
  Random random_;
  verbs::KeyTable keys_{random_};
  verbs::Grant grant_{.length = copy_room, .memory = reinterpret_cast<std::uintptr_t>(&memory_)};
  transport::Seam seam_{keys_};
};

TEST_F(WordSeam, ShowsNoPartOfAWordWhereverAMessageIsCutTwice) {
  for (std::size_t start = 0; start < word_size; ++start) {
    const std::size_t end = start + 21;
    for (std::size_t first = start; first <= end; ++first) {
      for (std::size_t second = first; second <= end; ++second) {
        memory_ = {};
        place({{start, first}}, true);
        ASSERT_TRUE(is_whole_words(memory_, start, end)) << start << " " << first;
        place({{first, second}}, true);
        ASSERT_TRUE(is_whole_words(memory_, start, end)) << start << " " << first << " " << second;
        place({{second, end}}, false);
        ASSERT_TRUE(holds_only({{start, end}})) << start << " " << first << " " << second;
      }
    }
  }
}

TEST_F(WordSeam, PlacesEachWordAsSoonAsItsLastByteComes) {
  for (std::size_t end = 1; end <= 24; ++end) {
    place({{end - 1, end}}, true);
    EXPECT_TRUE(holds_only({{0, end / word_size * word_size}})) << end;
  }
}

TEST_F(WordSeam, PlacesWhatWaitsWhenTheMessageGoesOnElsewhere) {
  place({{0, 11}}, true);
  place({{64, 69}, {128, 139}}, true);
  EXPECT_TRUE(holds_only({{0, 11}, {64, 69}, {128, 136}}));
  EXPECT_TRUE(seam_.close());
  EXPECT_TRUE(holds_only({{0, 11}, {64, 69}, {128, 139}}));
}

TEST_F(WordSeam, DropsWhatWaitsWhenTheMessageIsGivenUp) {
  place({{0, 11}}, true);
  seam_.forget();
  place({{11, 16}}, false);
  EXPECT_TRUE(holds_only({{0, 8}, {11, 16}}));
}

TEST_F(WordSeam, DropsWhatWaitsOnceItsKeyIsGone) {
  place({{0, 11}}, true);
  keys_.remove(grant_);
  EXPECT_TRUE(seam_.close());
  EXPECT_TRUE(holds_only({{0, 8}}));
}

TEST_F(WordSeam, DropsWhatWaitsOnceItsKeyCoversOtherMemory) {
  place({{0, 11}}, true);
  grant_.length = 10;
  EXPECT_TRUE(seam_.close());
  EXPECT_TRUE(holds_only({{0, 8}}));
}

}  // namespace
}  // namespace weft::test
