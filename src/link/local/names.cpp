#include "link/local/names.hpp"

#include "base/unix_socket.hpp"
#include "inspect/explain.hpp"

namespace weft::link::local {

Result<SlotClaim> claim_slot(const Names& names, Random& random) {
  constexpr std::uint32_t slots = last_slot - first_slot + 1;
  const std::uint32_t start = random.next() % slots;
  for (std::uint32_t step = 0; step < slots; ++step) {
    const wire::Slot slot{first_slot + (start + step) % slots};
    Result<Descriptor> socket = unix_socket::claim(SOCK_SEQPACKET, names.of("slot", slot));
    if (!socket && socket.error().value == EADDRINUSE) continue;
    if (!socket) return fail(socket.error());
    if (listen(socket->number(), slots) != 0) return fail_with_errno();
    return SlotClaim{slot, std::move(*socket)};
  }
  return inspect::refuse(EUSERS, "all {} places on this fabric are taken; use another --fabric",
                         slots);
}

Result<Prober> Prober::create() {
  WEFT_TRY(socket, unix_socket::open(SOCK_DGRAM));
  Prober prober;
  prober.socket_ = std::move(socket);
  return prober;
}

bool Prober::exists(std::string_view name) const {
  return static_cast<bool>(unix_socket::connect(socket_, name));
}

}  // namespace weft::link::local
