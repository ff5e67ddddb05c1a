#pragma once

#include <array>
#include <cstdint>

namespace weft {

/// A double-ended queue that never allocates. Callers check empty() and full().
template <class T, std::uint32_t capacity>
class FixedQueue {
  static_assert((capacity & (capacity - 1)) == 0);

 public:
  std::uint32_t size() const { return end_ - oldest_; }
  bool empty() const { return size() == 0; }
  bool full() const { return size() == capacity; }

  T& operator[](std::uint32_t index) { return items_[(oldest_ + index) % capacity]; }
  T& front() { return (*this)[0]; }
  T& back() { return (*this)[size() - 1]; }

  void push_back(const T& item) { items_[end_++ % capacity] = item; }
  void pop_front() { ++oldest_; }
  void pop_back() { --end_; }
  void clear() { oldest_ = end_; }

 private:
  std::uint32_t oldest_ = 0;
  std::uint32_t end_ = 0;
  std::array<T, capacity> items_{};
};

}  // namespace weft
