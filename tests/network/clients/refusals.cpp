// refusals server|client ADDRESS PORT: a rejected connection, then two on which the server has
// posted no receive; on iWARP, one. The client prints what each led to.
#include <string_view>

#include "connection.hpp"

namespace client {
namespace {

constexpr std::string_view excuse = "not today";
constexpr std::size_t message_size = 10'000;

bool is_iwarp(const rdma_cm_id* id) {
  return id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

void refuse(const sockaddr_storage& address) {
  rdma_cm_id* const listener = listen_on(address);
  require(rdma_reject(take_request(listener), excuse.data(), excuse.size()) == 0, "rdma_reject");

  Connection patient(take_request(listener), message_size);
  patient.accept(usual_parameters);
  if (is_iwarp(listener)) {
    // siw reports no end of a connection that fails before its accept has returned.
    patient.post({.opcode = IBV_WR_SEND}, patient.memory(0, 8));
    return patient.await_hang_up();
  }
  Connection hasty(take_request(listener), message_size);
  rdma_conn_param few_retries = usual_parameters;
  few_retries.rnr_retry_count = 2;  // binds the other side
  hasty.accept(few_retries);

  // The client gives up on its second SEND only after its first has been refused too.
  hasty.await_hang_up();
  patient.receive(patient.memory(0, message_size));
  const ibv_wc completion = patient.next_completion();
  if (completion.status != IBV_WC_SUCCESS) die(ibv_wc_status_str(completion.status));
  say("received " + std::to_string(completion.byte_len));
  patient.await_hang_up();
}

void be_refused(const sockaddr_storage& server) {
  const Event rejection = Connection(resolve(server), 1).connect(RDMA_CM_EVENT_REJECTED);
  // InfiniBand pads the end with zeros. siw leaves MPA's read depths, which are 0, at the start.
  std::string excuse_given = rejection.private_data;
  std::erase(excuse_given, '\0');
  say("rejected with reason " + std::to_string(rejection.status) + ": " + excuse_given);

  Connection patient(resolve(server), message_size);
  if (is_iwarp(rejection.id)) patient.receive(patient.memory(0, 8));
  patient.connect();
  if (is_iwarp(rejection.id)) {
    require(patient.next_completion().status == IBV_WC_SUCCESS, "the server's greeting");
    patient.post({.opcode = IBV_WR_SEND}, patient.memory(0, 8));
    patient.await_hang_up();
    return say("terminated");
  }
  Connection hasty(resolve(server), message_size);
  hasty.connect();
  for (Connection* link : {&patient, &hasty})
    link->post({.opcode = IBV_WR_SEND}, link->memory(0, message_size));
  say(std::string("hasty: ") + ibv_wc_status_str(hasty.next_completion().status));
  hasty.hang_up();
  say(std::string("patient: ") + ibv_wc_status_str(patient.next_completion().status));
  patient.hang_up();
}

}  // namespace
}  // namespace client

int main(int count, char** words) {
  using namespace client;
  const std::string_view role = count == 4 ? words[1] : "";
  if (role != "server" && role != "client") die("usage: refusals server|client ADDRESS PORT");
  (role == "server" ? refuse : be_refused)(socket_address(words[2], words[3]));
}
