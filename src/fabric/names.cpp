#include "fabric/names.hpp"

#include "base/unix_socket.hpp"

namespace weft::fabric {

Result<SlotClaim> claim_slot(const Names& names, wire::Slot slot) {
  WEFT_TRY(socket, unix_socket::claim(SOCK_SEQPACKET, names.of("slot", slot)));
  if (listen(socket.number(), wire::slot_count) != 0) return fail_with_errno();
  return SlotClaim{slot, std::move(socket)};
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

}  // namespace weft::fabric
