#include "base/ordered_copy.hpp"

#include <sys/utsname.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace weft {
namespace {

/// The side of a copy that the program can see, on whose boundaries the copy is cut.
enum class Seen { destination, source };

#if defined(__x86_64__)

constexpr std::size_t widest_piece = 16;

// This processor keeps stores in order, so only the compiler has to be told.
template <std::size_t size, Seen seen>
[[gnu::always_inline]] inline void move_piece(std::byte* to, const std::byte* from) {
  std::memcpy(to, from, size);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

constexpr std::size_t line_size = 64;

// From here up a string instruction is quicker: it takes a line from another core without reading
// it.
constexpr std::size_t shortest_string = 512;

/// It may reorder whole lines, but no more, and the stores after it wait for it.
void move_string(std::byte* to, const std::byte* from, std::size_t length) {
  std::size_t words = length / word_size;
  asm volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
}

[[gnu::target("avx")]] void move_vectors(std::byte* to, const std::byte* from, std::size_t length) {
  using Half [[gnu::vector_size(line_size / 2), gnu::aligned(1), gnu::may_alias]] = long long;
#pragma GCC unroll 4
  for (std::size_t done = 0; done < length; done += sizeof(Half))
    *reinterpret_cast<volatile Half*>(to + done) =
        *reinterpret_cast<const volatile Half*>(from + done);
}

/// FSRM, which Linux uses for copies to and from programs in 6.1 and later.
bool kernel_has_short_copy() {
  constexpr unsigned fast_short_rep_mov = 1U << 4;
  unsigned unused = 0;
  unsigned features = 0;
  utsname system{};
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & fast_short_rep_mov) != 0 && uname(&system) == 0 &&
         strverscmp(system.release, "6.1") >= 0;
}

#else

constexpr std::size_t widest_piece = word_size;

template <std::size_t size, Seen seen>
[[gnu::always_inline]] inline void move_piece(std::byte* to, const std::byte* from) {
  using Piece = std::conditional_t<
      size == 1, std::uint8_t,
      std::conditional_t<size == 2, std::uint16_t,
                         std::conditional_t<size == 4, std::uint32_t, std::uint64_t>>>;
  Piece piece = 0;
  if constexpr (seen == Seen::destination) {
    std::memcpy(&piece, from, size);
    __atomic_store_n(reinterpret_cast<Piece*>(to), piece, __ATOMIC_RELEASE);
  } else {
    piece = __atomic_load_n(reinterpret_cast<const Piece*>(from), __ATOMIC_ACQUIRE);
    std::memcpy(to, &piece, size);
  }
}

bool kernel_has_short_copy() { return false; }

#endif

/// Every piece is aligned to its size on the seen side: they grow, stay widest, and shrink.
template <Seen seen>
struct OrderedCopy {
  [[gnu::always_inline]] void run() {
    if (position() % word_size != 0) [[unlikely]] {
      align<1>();
      align<2>();
      align<4>();
    }
    if (left >= widest_piece) {
#if defined(__x86_64__)
      align<word_size>();
      if (left >= 3 * line_size && __builtin_cpu_supports("avx")) {
        while (position() % line_size != 0) move<widest_piece>();
        const std::size_t lines = (left - 1) / line_size * line_size;
        (lines >= shortest_string ? move_string : move_vectors)(to, from, lines);
        advance(lines);
      }
#endif
      while (left >= widest_piece) move<widest_piece>();
    }
    finish<word_size>();
    if (left == 0) return;
    finish<4>();
    finish<2>();
    finish<1>();
  }

  std::uintptr_t position() const {
    return reinterpret_cast<std::uintptr_t>(seen == Seen::destination ? to : from);
  }
  template <std::size_t size>
  [[gnu::always_inline]] void align() {
    if ((position() & size) != 0 && left >= size) move<size>();
  }
  template <std::size_t size>
  [[gnu::always_inline]] void finish() {
    if (left >= size) move<size>();
  }
  template <std::size_t size>
  [[gnu::always_inline]] void move() {
    move_piece<size, seen>(to, from);
    advance(size);
  }
  void advance(std::size_t count) {
    to += count;
    from += count;
    left -= count;
  }

  std::byte* to;
  const std::byte* from;
  std::size_t left;
};

}  // namespace

void store_any_in_order(std::byte* to, const std::byte* from, std::size_t length) {
#ifdef __SANITIZE_THREAD__
  // The sanitizer knows nothing of the processor's order, and a reader may spin on the last word.
  if (length > word_size && offset_in_word(to + length) == 0) {
    const std::size_t body = length - word_size;
    OrderedCopy<Seen::destination>{to, from, body}.run();
    return store_in_order(to + body, from + body, word_size);
  }
#endif
  OrderedCopy<Seen::destination>{to, from, length}.run();
}

void load_any_in_order(std::byte* to, const std::byte* from, std::size_t length) {
  OrderedCopy<Seen::source>{to, from, length}.run();
}

bool kernel_keeps_words(std::uintptr_t address, std::size_t length) {
  if ((address | length) % word_size == 0 || length == 1) return true;
  if ((length != 2 && length != 4) || address % length != 0) return false;
  // No guarded static: a fork could leave its guard taken.
  enum class Answer { unknown, no, yes };
  static constinit std::atomic<Answer> known{Answer::unknown};
  if (known == Answer::unknown) known = kernel_has_short_copy() ? Answer::yes : Answer::no;
  return known == Answer::yes;
}

}  // namespace weft
