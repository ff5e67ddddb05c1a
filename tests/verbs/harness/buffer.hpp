#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#define UNWATCHED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace suite {

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;

/// A view of memory and its keys. Another process may use it as the far end of a request.
///
/// Touch the bytes only through these methods. They are hidden from ThreadSanitizer, which cannot
/// see that a peer's word orders them against the adapter's.
struct Buffer {
  std::uint8_t* data = nullptr;
  std::size_t size = 0;
  ibv_mr* mr = nullptr;
  std::uint32_t lkey = 0;
  std::uint32_t rkey = 0;

  std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(data); }
  ibv_sge sge() const { return {address(), static_cast<std::uint32_t>(size), lkey}; }

  /// None of these checks bounds, because cases overrun on purpose.
  Buffer slice(std::size_t offset, std::size_t length) const;
  Buffer first(std::size_t length) const { return slice(0, length); }
  Buffer after(std::size_t offset) const { return slice(offset, size - offset); }
  Buffer with_key(std::uint32_t key) const { return {data, size, mr, key, key}; }
  /// The same region as the adapter names it, when it is not registered under its own address.
  Buffer at(std::uint64_t iova) const;

  /// Each seed names an endless pattern with no zero byte; `from` is a position in it.
  const Buffer& fill(unsigned seed, std::size_t from = 0) const;
  bool holds(unsigned seed, std::size_t from = 0) const;

  void clear() const;
  bool is_blank() const;

  /// The first eight bytes, which must be aligned.
  std::uint64_t word() const;
  void set_word(std::uint64_t value) const;

  std::vector<std::uint8_t> bytes() const;
  /// Compares buffers across processes.
  std::uint64_t digest() const;
};

/// Maps 1 MiB at the same address in any process, once. The address is free with and without
/// sanitizers, and far from where the kernel puts mappings, so a hole made in it stays a hole.
Buffer map_fixed_range();

}  // namespace suite
