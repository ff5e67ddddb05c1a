// A CRC is a remainder, so a block of 16 bytes can be multiplied by the remainder of a power of x
// and added to a later block in its stead. That is called folding. libdeflate does it too, but only
// its newest releases use wide vectors, and it pays for its tail and its reduction in every call.
#include "wire/crc32.hpp"

#include <libdeflate.h>

#include <cstring>

#include "base/ordered_copy.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace weft::wire::crc32 {
namespace {

#if defined(__x86_64__)

#define WEFT_NARROW gnu::target("pclmul,sse4.1")
#define WEFT_WIDE gnu::target("pclmul,avx512f,avx512vl,vpclmulqdq")

constexpr std::size_t block = 16;
constexpr std::size_t line = 64;
constexpr std::size_t stride = 4 * line;

/// What moves a block's earlier and later half `bytes` on. As an operand of 64 bits, a remainder
/// stands for itself times x^32, and a product of reversed operands gains another x.
struct Factors {
  constexpr explicit Factors(std::int32_t bytes)
      : earlier(x_to_the(8 * bytes + 64 - 33)), later(x_to_the(8 * bytes - 33)) {}
  std::int64_t earlier;
  std::int64_t later;
};
template <std::int32_t bytes>
constexpr Factors by{bytes};

[[WEFT_NARROW]] inline __m128i load_block(const std::byte* at) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
}

[[WEFT_NARROW]] inline __m128i fold(__m128i sum, const Factors& factors) {
  const __m128i both{factors.earlier, factors.later};
  return _mm_clmulepi64_si128(sum, both, 0x00) ^ _mm_clmulepi64_si128(sum, both, 0x11);
}

[[WEFT_NARROW]] inline __m128i join(__m128i first, __m128i second, __m128i third, __m128i fourth) {
  return fold(first, by<3 * block>) ^ fold(second, by<2 * block>) ^ fold(third, by<block>) ^ fourth;
}

[[WEFT_NARROW]] inline std::uint64_t times(std::uint32_t a, std::int64_t b) {
  return _mm_cvtsi128_si64(_mm_clmulepi64_si128(__m128i{a}, __m128i{b}, 0x00));
}

[[WEFT_NARROW]] inline std::uint32_t finish(__m128i sum, std::span<const std::byte> rest) {
  for (; rest.size() >= block; rest = rest.subspan(block))
    sum = fold(sum, by<block>) ^ load_block(rest.data());
  // The last words are padded to a block, and the last fold takes that back. It also brings in
  // the CRC's own x^32, and leaves 96 bits.
  static constexpr std::array last_folds{by<8>, by<8 - 12>, by<8 - 8>, by<8 - 4>};
  if (!rest.empty()) {
    const auto word = [&](std::size_t index) {
      int value = 0;
      if (4 * index < rest.size()) std::memcpy(&value, &rest[4 * index], sizeof value);
      return value;
    };
    sum = fold(sum, by<block>) ^ _mm_setr_epi32(word(0), word(1), word(2), 0);
  }
  sum = fold(sum, last_folds[rest.size() / 4]);

  constexpr std::uint32_t two_words_on = x_to_the(64 - 1);
  const std::uint64_t two_words =
      _mm_cvtsi128_si64(_mm_srli_si128(sum, 4)) ^ times(_mm_cvtsi128_si32(sum), two_words_on);
  // Barrett's reduction, with x^64 divided by the polynomial.
  constexpr std::int64_t reciprocal = 0x1'F701'1641;
  const std::uint32_t quotient = times(two_words, reciprocal);
  return ~((two_words ^ times(quotient, std::int64_t{polynomial} << 1 | 1)) >> 32);
}

[[WEFT_NARROW]] std::uint32_t of_short(const Head& head, std::span<const std::byte> body) {
  return finish(join(load_block(head.data()), load_block(&head[block]),
                     load_block(&head[2 * block]), load_block(&head[3 * block])),
                body);
}

[[WEFT_WIDE]] inline __m512i load_line(const std::byte* at) { return _mm512_loadu_si512(at); }

template <std::int32_t bytes>
[[WEFT_WIDE]] inline __m512i fold_onto(__m512i sum, __m512i later) {
  const __m512i factors =
      _mm512_set4_epi64(by<bytes>.later, by<bytes>.earlier, by<bytes>.later, by<bytes>.earlier);
  return _mm512_clmulepi64_epi128(sum, factors, 0x00) ^
         _mm512_clmulepi64_epi128(sum, factors, 0x11) ^ later;
}

template <bool copies>
[[WEFT_WIDE]] inline __m512i take_line(const std::byte* body, std::byte* copy, std::size_t at) {
  if constexpr (!copies) return load_line(body + at);
  const __m512i bytes = *reinterpret_cast<const volatile __m512i_u*>(body + at);
  _mm512_storeu_si512(copy + at, bytes);
  return bytes;
}

// Four sums, since a multiplication takes several cycles and a new one can start before it ends.
template <bool copies>
[[WEFT_WIDE]] std::uint32_t of_long(const Head& head, std::span<const std::byte> body,
                                    std::byte* copy) {
  const std::byte* const from = body.data();
  __m512i first = fold_onto<line>(load_line(head.data()), take_line<copies>(from, copy, 0));
  __m512i second = take_line<copies>(from, copy, line);
  __m512i third = take_line<copies>(from, copy, 2 * line);
  __m512i fourth = take_line<copies>(from, copy, 3 * line);
  const std::size_t end = body.size() / stride * stride;
  for (std::size_t at = stride; at != end; at += stride) {
    first = fold_onto<stride>(first, take_line<copies>(from, copy, at));
    second = fold_onto<stride>(second, take_line<copies>(from, copy, at + line));
    third = fold_onto<stride>(third, take_line<copies>(from, copy, at + 2 * line));
    fourth = fold_onto<stride>(fourth, take_line<copies>(from, copy, at + 3 * line));
  }
  body = body.subspan(end);
  __m512i sum = fold_onto<2 * line>(fold_onto<line>(first, second), fold_onto<line>(third, fourth));
  for (; body.size() >= line; body = body.subspan(line))
    sum = fold_onto<line>(sum, load_line(body.data()));
  return finish(join(__m128i{sum[0], sum[1]}, __m128i{sum[2], sum[3]}, __m128i{sum[4], sum[5]},
                     __m128i{sum[6], sum[7]}),
                body);
}

bool has_wide_multiply() {
  return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx512vl");
}

#endif

}  // namespace

std::uint32_t portably_of(const Head& head, std::span<const std::byte> body) {
  const std::uint32_t crc = libdeflate_crc32(UINT32_MAX, head.data(), head.size());
  return body.empty() ? crc : libdeflate_crc32(crc, body.data(), body.size());
}

std::uint32_t of(const Head& head, std::span<const std::byte> body) {
#if defined(__x86_64__)
  if (body.size() < stride) {
    if (__builtin_cpu_supports("pclmul") && __builtin_cpu_supports("sse4.1"))
      return of_short(head, body);
  } else if (has_wide_multiply()) {
    return of_long<false>(head, body, nullptr);
  }
#endif
  return portably_of(head, body);
}

std::uint32_t of_copy(const Head& head, std::span<const std::byte> body, std::byte* copy) {
#if defined(__x86_64__)
  if (body.size() >= stride && body.size() % stride == 0 && offset_in_word(body.data()) == 0 &&
      has_wide_multiply()) {
    return of_long<true>(head, body, copy);
  }
#endif
  load_in_order(copy, body.data(), body.size());
  return of(head, {copy, body.size()});
}

}  // namespace weft::wire::crc32
