#include "transport/seam.hpp"

namespace weft::transport {

Placed Seam::place_with_care(Payload payload, const Segments& into, bool more) {
  for (const Segment& whole : into) {
    const bool goes_on = more && &whole + 1 == into.end();
    Segment rest = whole;
    if (held_.length != 0 && held_.data + held_.length == rest.data && held_.key == rest.key) {
      const std::uint32_t missing = word_size - offset_in_word(rest.data);
      const std::uint32_t count = std::min(missing, rest.length);
      if (const Placed placed = hold(payload, count); placed != Placed::done) return placed;
      if (count < missing && goes_on) return Placed::done;
      payload.skip(count);
      rest = rest.part(count, rest.length - count);
    }
    if (!close()) return Placed::fault;
    const std::uint32_t cut =
        goes_on ? std::min<std::uint32_t>(offset_in_word(rest.data + rest.length), rest.length) : 0;
    const Segment body = rest.part(0, rest.length - cut);
    if (const Placed placed = payload.place(Segments(body)); placed != Placed::done) return placed;
    payload.skip(body.length);
    if (cut != 0) {
      held_ = rest.part(body.length, 0);
      return hold(payload, cut);
    }
  }
  return more || close() ? Placed::done : Placed::fault;
}

Placed Seam::hold(Payload payload, std::uint32_t count) {
  const Placed placed = payload.place(Segments(plain_segment(&bytes_[held_.length], count)));
  if (placed == Placed::done) held_.length += count;
  return placed;
}

// The lock has been released since the bytes came, so their key is looked up again.
bool Seam::release() {
  const Segment word = std::exchange(held_, {});
  const verbs::Grant* const grant = keys_.find_by_index(word.key);
  if (grant == nullptr || grant->key != word.key) return true;
  const std::uint64_t offset = reinterpret_cast<std::uintptr_t>(word.data) - grant->memory;
  if (offset > grant->length || word.length > grant->length - offset) return true;
  return fill({word.data, word.length, word.key, grant->backing}, bytes_.data());
}

}  // namespace weft::transport
