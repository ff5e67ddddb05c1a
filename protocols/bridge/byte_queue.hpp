// Bytes that are added at the back and taken from the front, and are always contiguous.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "protocols/copy.hpp"

namespace weft::bridge {

using Bytes = std::span<const std::byte>;

class ByteQueue {
 public:
  Bytes bytes() const { return {storage_.get() + begin_, size()}; }
  std::size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }

  /// Room for `count` more bytes. `commit` adds those that were written.
  std::span<std::byte> reserve(std::size_t count) {
    if (count > capacity_ - end_) make_room(count);
    return {storage_.get() + end_, count};
  }
  void commit(std::size_t count) { end_ += count; }
  void append(Bytes more) {
    copy_payload(more, reserve(more.size()).data());
    commit(more.size());
  }
  /// Moves no byte, so a span from `bytes` stays valid.
  void consume(std::size_t count) {
    begin_ += count;
    if (empty()) begin_ = end_ = 0;
  }

 private:
  /// Leaves as much spare room as it moves bytes, so that moving costs O(1) for each byte added.
  void make_room(std::size_t count) {
    const Bytes kept = bytes();
    if (const std::size_t wanted = 2 * kept.size() + count; wanted > capacity_) {
      auto larger = std::make_unique_for_overwrite<std::byte[]>(wanted);
      copy_payload(kept, larger.get());
      storage_ = std::move(larger);
      capacity_ = wanted;
    } else {
      copy_payload(kept, storage_.get());
    }
    begin_ = 0;
    end_ = kept.size();
  }

  std::unique_ptr<std::byte[]> storage_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace weft::bridge
