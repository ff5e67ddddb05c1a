// address_watch ADDRESS...: binds an id to each address, then prints a line for each event until it
// is killed: the whole GID table for IBV_EVENT_GID_CHANGE, and the id's address for
// RDMA_CM_EVENT_ADDR_CHANGE.
#include <arpa/inet.h>
#include <poll.h>

#include <array>

#include "connection.hpp"

namespace client {
namespace {

std::string gid_table(ibv_context* context) {
  ibv_port_attr port{};
  require(ibv_query_port(context, 1, &port) == 0, "ibv_query_port");
  std::string table;
  for (int index = 0; index < port.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, 1, index, &entry, 0) != 0) continue;  // a free place
    std::array<char, INET6_ADDRSTRLEN> text{};
    table.append(" ").append(inet_ntop(AF_INET6, entry.gid.raw, text.data(), text.size()));
  }
  return table;
}

void report_port_event(ibv_context* context) {
  ibv_async_event event{};
  require(ibv_get_async_event(context, &event) == 0, "ibv_get_async_event");
  if (event.event_type != IBV_EVENT_GID_CHANGE) die(ibv_event_type_str(event.event_type));
  ibv_ack_async_event(&event);
  say("GID_CHANGE" + gid_table(context));
}

[[noreturn]] void watch(std::span<char*> addresses) {
  rdma_event_channel* const channel = make_channel();
  ibv_context* context = nullptr;
  for (char* const address : addresses) {
    rdma_cm_id* const id = bound_id(channel, socket_address(address, "0"));
    id->context = address;
    context = id->verbs;
  }
  say("watching" + gid_table(context));
  while (true) {
    std::array<pollfd, 2> sources{{{context->async_fd, POLLIN}, {channel->fd, POLLIN}}};
    require(poll(sources.data(), sources.size(), -1) > 0, "poll");
    if (sources[0].revents != 0) report_port_event(context);
    if (sources[1].revents != 0) {
      const Event event = expect(channel, RDMA_CM_EVENT_ADDR_CHANGE);
      say(std::string("ADDR_CHANGE ") + static_cast<const char*>(event.id->context));
    }
  }
}

}  // namespace
}  // namespace client

int main(int count, char** words) {
  if (count < 2) client::die("usage: address_watch ADDRESS...");
  client::watch({words + 1, words + count});
}
