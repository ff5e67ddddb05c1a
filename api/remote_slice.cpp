#include "weft/plumbing/byte_order.hpp"
#include "weft/remote.hpp"

namespace weft::inline v1 {

Result<RemoteSlice> RemoteSlice::from_wire(RemoteKey key, std::uint64_t address,
                                           std::uint64_t size) {
  if (address + size < address) return fail("RemoteSlice", ERANGE, "the range wraps around");
  RemoteSlice slice;
  slice.key_ = key;
  slice.address_ = address;
  slice.size_ = size;
  return slice;
}

Result<RemoteSlice> RemoteSlice::decode(std::span<const std::byte> bytes) {
  if (bytes.size() < encoded_size) return fail("RemoteSlice::decode", EBADMSG, "too few bytes");
  using plumbing::load;
  return from_wire({load<std::uint32_t>(bytes, 16)}, load<std::uint64_t>(bytes, 0),
                   load<std::uint64_t>(bytes, 8));
}

std::array<std::byte, RemoteSlice::encoded_size> RemoteSlice::encode() const {
  return plumbing::pack(address_, size_, key_.value);
}

Result<RemoteSlice> RemoteSlice::slice(std::uint64_t offset, std::uint64_t length) const {
  if (offset > size_ || length > size_ - offset) {
    return fail("RemoteSlice::slice", ERANGE, "offset and length reach past the end");
  }
  return from_wire(key_, address_ + offset, length);
}

}  // namespace weft::inline v1
