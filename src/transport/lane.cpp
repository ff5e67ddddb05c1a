#include "transport/lane.hpp"

namespace weft::transport {

Lane::Lane(Ring& requests, Ring& responses, ReaderSigns& signs, List<Lane>& watched)
    : signs_(signs),
      receipts_(std::make_unique_for_overwrite<Receipt[]>(most_receipts)),
      requests_(requests,
                [this](std::uint32_t from, std::uint32_t to) { strike_declined(from, to); }),
      watched_(watched),
      responses_(responses) {}

void Lane::strike_declined(std::uint32_t from, std::uint32_t to) {
  for (std::uint32_t index = oldest_; index != end_; ++index) {
    Receipt& receipt = receipts_[index % most_receipts];
    if (static_cast<std::int32_t>(receipt.position - to) >= 0) break;
    if (receipt.position - from < to - from && requests_.is_declined(receipt.position))
      receipt.sender = {};
  }
}

}  // namespace weft::transport
