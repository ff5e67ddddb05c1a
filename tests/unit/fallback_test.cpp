// What stands in where the heap or the dynamic loader cannot be used.

#include <gtest/gtest.h>

#include <set>

#include "base/reserve.hpp"
#include "debug/modules.hpp"

namespace weft {
namespace {

TEST(Reserve, GivesDistinctAlignedBlocksUntilItIsEmptyAndThenAgain) {
  constexpr std::size_t size = 3000;
  std::set<char*> blocks;
  while (void* const block = reserve::take(size, 128)) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 128, 0U);
    ASSERT_TRUE(blocks.insert(static_cast<char*>(block)).second);
  }
  ASSERT_GT(blocks.size(), 64U);
  const auto overlap = [](const char* low, const char* high) { return low + size > high; };
  EXPECT_EQ(std::adjacent_find(blocks.begin(), blocks.end(), overlap), blocks.end());
  EXPECT_FALSE(reserve::heap_is_exhausted()) << "The heap works, whatever the reserve has given";

  for (char* const block : blocks) EXPECT_TRUE(reserve::give_back(block));
  void* const again = reserve::take(size, 128);
  EXPECT_EQ(again, *blocks.begin());
  EXPECT_TRUE(reserve::give_back(again));
}

TEST(Reserve, KnowsWhatIsNotItsOwn) {
  int elsewhere = 0;
  EXPECT_FALSE(reserve::give_back(&elsewhere));
  EXPECT_FALSE(reserve::give_back(nullptr));
  EXPECT_EQ(reserve::take(1 << 20, 8), nullptr);
}

TEST(Modules, NameAnExportedFunctionFromAnyAddressInIt) {
  const auto inside = [](auto* function) { return reinterpret_cast<std::uintptr_t>(function) + 1; };
  EXPECT_EQ(debug::function_at(inside(&std::terminate)), "std::terminate()");
  EXPECT_EQ(debug::function_at(inside(&std::abort)), "abort");
  EXPECT_EQ(debug::function_at(1), "");
  EXPECT_STREQ(debug::module_at(inside(&debug::module_at)).name, "");
}

}  // namespace
}  // namespace weft
