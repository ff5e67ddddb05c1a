// stream_server ADDRESS PORT: serves one stream_client, checks what it sends, and at the end prints
// the number of rounds and the port's error counters.
#include <algorithm>
#include <fstream>

#include "stream.hpp"

namespace client {
namespace {

constexpr std::size_t receives = 2 * rounds_in_flight;
constexpr std::size_t receives_offset = counter_offset + sizeof(std::uint64_t);

void report_counter(ibv_context* context, const std::string& name) {
  std::ifstream file(std::string(context->device->ibdev_path) + "/ports/1/counters/" + name);
  if (std::string value; file >> value) say(name + " " + value);
}

void serve(const sockaddr_storage& address) {
  Connection link(take_request(listen_on(address)), receives_offset + receives * largest_message);
  const auto landing = [&](std::uint64_t round) {
    return link.memory(receives_offset + round % receives * largest_message, largest_message);
  };
  for (std::size_t round = 0; round < receives; ++round) link.receive(landing(round));
  std::ranges::fill(link.memory(counter_offset, sizeof(std::uint64_t)), 0);

  const Offer offer{reinterpret_cast<std::uintptr_t>(link.memory(0, 0).data()), link.rkey()};
  rdma_conn_param reply = usual_parameters;
  reply.private_data = &offer;
  reply.private_data_len = sizeof offer;
  say("qpn " + std::to_string(link.id()->qp->qp_num));
  link.accept(reply);

  std::uint64_t round = 0;
  for (;; ++round) {
    const ibv_wc completion = link.next_completion();
    if (completion.status != IBV_WC_SUCCESS) die(ibv_wc_status_str(completion.status));
    if (completion.byte_len == 0) break;
    check_message(landing(round).first(completion.byte_len), round);
    link.receive(landing(round));
  }
  link.await_hang_up();
  say("rounds " + std::to_string(round));
  report_counter(link.id()->verbs, "port_rcv_errors");
  report_counter(link.id()->verbs, "port_rcv_constraint_errors");
}

}  // namespace
}  // namespace client

int main(int count, char** words) {
  if (count != 3) client::die("usage: stream_server ADDRESS PORT");
  client::serve(client::socket_address(words[1], words[2]));
}
