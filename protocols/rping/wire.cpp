#include "protocols/rping/wire.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <string>

#include "weft/plumbing/byte_order.hpp"

namespace weft::rping {
namespace {

constexpr std::array magic{std::byte{'W'}, std::byte{'P'}, std::byte{'N'}, std::byte{'G'}};
constexpr std::size_t advert_offset = 8;

}  // namespace

Advert encode_advert(const RemoteSlice& memory) {
  return plumbing::pack(memory.address(), memory.key().value,
                        static_cast<std::uint32_t>(memory.size()));
}

Result<RemoteSlice> parse_advert(std::span<const std::byte> message) {
  if (message.size() != sizeof(Advert)) return fail("rping", EBADMSG, "a message is not 16 bytes");
  using plumbing::load;
  return RemoteSlice::from_wire({load<std::uint32_t>(message, 8)}, load<std::uint64_t>(message, 0),
                                load<std::uint32_t>(message, 12));
}

std::array<std::byte, 24> encode_offer(const Offer& offer) {
  std::array<std::byte, 24> bytes{};
  *std::ranges::copy(magic, bytes.begin()).out = static_cast<std::byte>(offer.mode);
  std::ranges::copy(encode_advert(offer.memory), bytes.begin() + advert_offset);
  return bytes;
}

Result<std::optional<Offer>> parse_offer(std::span<const std::byte> private_data) {
  if (private_data.size() < advert_offset + sizeof(Advert) ||
      !std::ranges::equal(private_data.first(magic.size()), magic)) {
    return std::optional<Offer>();
  }
  const auto mode = static_cast<Mode>(private_data[magic.size()]);
  if (mode == Mode::echo || mode > Mode::bandwidth) {
    return fail("rping", EOPNOTSUPP, "the mode is unknown");
  }
  WEFT_TRY(memory, parse_advert(private_data.subspan(advert_offset, sizeof(Advert))));
  return std::optional(Offer{mode, memory});
}

void fill_pattern(std::span<std::byte> memory, std::uint64_t sequence) {
  constexpr std::size_t letters = 26;
  const std::string label = "rdma-ping-" + std::to_string(sequence) + ": ";
  for (std::size_t index = 0; index < memory.size(); ++index) {
    const auto letter = static_cast<char>('a' + (sequence + index) % letters);
    memory[index] = static_cast<std::byte>(index < label.size() ? label[index] : letter);
  }
  if (!memory.empty()) memory.back() = std::byte{0};
}

std::byte last_byte(std::span<std::byte> memory) {
  return std::atomic_ref(memory.back()).load(std::memory_order_acquire);
}

}  // namespace weft::rping
