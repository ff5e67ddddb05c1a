// The memory under a random walk's window: what the program does to it, and the model of that.
#pragma once

#include "harness/buffer.hpp"
#include "rounds.hpp"

namespace suite {

/// Whole pages of the memory.
struct PageRun {
  std::size_t offset;
  std::size_t size;

  static PageRun any_within(std::size_t whole, Dice& dice);
  /// The last page may be cut short.
  Buffer of(const Buffer& memory) const {
    return memory.slice(offset, std::min(size, memory.size - offset));
  }
};

/// One way for the program to part with pages, and to get others that hold `pattern`.
struct Replacement {
  enum Way { map_over, discard, move_onto, unmap_all, way_count };

  Way way;
  PageRun pages;
  unsigned pattern;

  static Replacement any_within(std::size_t whole, Dice& dice);
};

class WalkMemory {
 public:
  explicit WalkMemory(std::size_t size);
  WalkMemory(const WalkMemory&) = delete;
  ~WalkMemory();

  /// Its address changes when all of it is unmapped.
  const Buffer& bytes() const { return bytes_; }
  void replace(const Replacement& replacement);
  void protect(PageRun pages, int protection) const;
  /// A child must find the same bytes, and its stores must stay its own.
  void lend_to_child() const;

 private:
  Buffer bytes_;
};

class MemoryModel {
 public:
  explicit MemoryModel(std::size_t size);

  /// What the window's key reaches.
  Buffer pinned() { return {pinned_.data(), pinned_.size()}; }
  /// Of what the program sees.
  std::uint64_t digest() const;

  void replace(const Replacement& replacement);
  void register_again();

 private:
  std::vector<std::uint8_t> programs_view() const;

  std::vector<std::uint8_t> pinned_;
  std::vector<std::uint8_t> successor_;  // where pages have been replaced
  std::vector<bool> replaced_;           // by page
};

}  // namespace suite
