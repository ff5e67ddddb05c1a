// rpc_server ADDRESS:PORT
// An RPC-over-RDMA server that is no bridge. It serves one client after another, prints the XID of
// each call, and answers SYSTEM_ERR.
#include <poll.h>

#include <cstdio>

#include "protocols/rpcrdma/server.hpp"

namespace {

using namespace weft;

Status serve(Request request) {
  WEFT_TRY(server, rpcrdma::Server::create(std::move(request), {}));
  WEFT_CHECK(server->start());
  for (;;) {
    pollfd watched{server->fd(), POLLIN};
    poll(&watched, 1, -1);
    WEFT_CHECK(server->dispatch());
    while (const std::optional<Slice> call = server->next_message()) {
      WEFT_TRY(envelope, rpcrdma::parse_envelope(call->bytes()));
      std::printf("call %u\n", envelope.xid);
      const std::vector<std::byte> reply = rpcrdma::failure_reply(envelope.xid);
      WEFT_TRY(buffer, server->allocate(reply.size()));
      WEFT_CHECK(buffer.assign(reply));
      WEFT_CHECK(server->submit(std::move(buffer)));
    }
  }
}

Status run(const char* where) {
  WEFT_TRY(address, Address::parse(where));
  WEFT_TRY(listener, listen(address));
  std::puts("listening");
  for (;;) {
    WEFT_TRY(request, listener.next_request());
    std::fprintf(stderr, "%s\n", serve(std::move(request)).error().message().c_str());
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::fprintf(stderr, "%s\n", run(arguments[1]).error().message().c_str());
  return 1;
}
