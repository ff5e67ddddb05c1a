#include "inspect/counters.hpp"

#include <cstdlib>

#include "base/settings.hpp"
#include "base/unix_socket.hpp"

namespace weft::inspect {

void Counters::report_traffic() {
  traffic_reported_ = true;
  const char* const name = std::getenv(traffic_socket_variable);
  if (name == nullptr) return;
  if (const Result<Descriptor> socket = unix_socket::open(SOCK_DGRAM)) {
    // A full queue means that the launcher has heard already.
    (void)unix_socket::send_to(*socket, name, unix_socket::bytes_of('!'));
  }
}

Counters& Counters::operator+=(const Counters& other) {
  using C = Counters;
  for (const auto field :
       {&C::bytes_sent, &C::packets_sent, &C::bytes_received, &C::packets_received,
        &C::writes_landed, &C::malformed, &C::misaddressed, &C::qkey_violations, &C::send_discards,
        &C::out_of_buffer, &C::out_of_sequence, &C::duplicate_requests, &C::sequence_naks,
        &C::rnr_naks, &C::ack_timeouts, &C::failures}) {
    this->*field += other.*field;
  }
  return *this;
}

std::vector<Counters::Named> Counters::named() const {
  constexpr std::uint64_t word = 4;  // the unit of the two data counters
  return {
      {"counters/port_xmit_data", bytes_sent / word},
      {"counters/port_xmit_packets", packets_sent},
      {"counters/port_xmit_discards", send_discards},
      {"counters/port_rcv_data", bytes_received / word},
      {"counters/port_rcv_packets", packets_received},
      {"counters/port_rcv_errors", malformed},
      {"counters/port_rcv_constraint_errors", misaddressed + qkey_violations},
      {"hw_counters/out_of_buffer", out_of_buffer},
      {"hw_counters/out_of_sequence", out_of_sequence},
      {"hw_counters/duplicate_request", duplicate_requests},
      {"hw_counters/packet_seq_err", sequence_naks},
      {"hw_counters/rnr_nak_retry_err", rnr_naks},
      {"hw_counters/local_ack_timeout_err", ack_timeouts},
  };
}

}  // namespace weft::inspect
