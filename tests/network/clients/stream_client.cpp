// stream_client ADDRESS: drives stream_servers on that host. It takes these lines on stdin, and
// answers each with the first status that was not "success", or with that word.
//
//   connect PORT ACK_TIMEOUT_CODE
//   run PORT ROUNDS
//   close PORT
#include <algorithm>
#include <iostream>
#include <map>

#include "stream.hpp"

namespace client {
namespace {

class Stream {
 public:
  Stream(const sockaddr_storage& server, std::uint8_t ack_timeout)
      : link_(resolve(server), rounds_in_flight * slot_size) {
    require(rdma_set_option(link_.id(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout,
                            sizeof ack_timeout) == 0,
            "rdma_set_option");
    link_.connect().private_data.copy(reinterpret_cast<char*>(&offer_), sizeof offer_);
  }

  ibv_wc_status run(std::uint64_t rounds) {
    const std::uint64_t end = finished_ + rounds;
    for (std::uint64_t started = finished_; finished_ < end; ++finished_) {
      while (started < std::min(end, finished_ + rounds_in_flight)) start(started++);
      if (const ibv_wc_status status = finish(finished_); status != IBV_WC_SUCCESS) return status;
    }
    return IBV_WC_SUCCESS;
  }

  ibv_wc_status close() {
    link_.post({.opcode = IBV_WR_SEND}, {});
    const ibv_wc_status status = link_.next_completion().status;
    link_.hang_up();
    return status;
  }

 private:
  static constexpr std::size_t slot_size = 2 * largest_message + sizeof(std::uint64_t);

  struct Slot {
    Bytes out, back, count;
  };

  Slot slot_of(std::uint64_t round) const {
    const Bytes all = link_.memory(round % rounds_in_flight * slot_size, slot_size);
    const std::size_t size = size_in_round(round);
    return {all.first(size), all.subspan(largest_message, size), all.last(sizeof(std::uint64_t))};
  }

  void start(std::uint64_t round) {
    const Slot slot = slot_of(round);
    const std::uint64_t remote = offer_.address + round % rounds_in_flight * largest_message;
    fill_message(slot.out, round);
    link_.post({.wr_id = round, .opcode = IBV_WR_SEND}, slot.out);
    link_.post({.wr_id = round, .opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {remote, offer_.rkey}}},
               slot.out);
    link_.post({.wr_id = round, .opcode = IBV_WR_RDMA_READ, .wr = {.rdma = {remote, offer_.rkey}}},
               slot.back);
    link_.post({.wr_id = round,
                .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                .wr = {.atomic = {offer_.address + counter_offset, 1, 0, offer_.rkey}}},
               slot.count);
  }

  ibv_wc_status finish(std::uint64_t round) {
    const std::string name = "round " + std::to_string(round);
    for (const auto opcode : {IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ, IBV_WC_FETCH_ADD}) {
      const ibv_wc completion = link_.next_completion();
      if (completion.status != IBV_WC_SUCCESS) return completion.status;
      if (completion.wr_id != round || completion.opcode != opcode)
        die(name + " completed out of order");
    }
    const Slot slot = slot_of(round);
    check_message(slot.back, round);
    std::uint64_t count = 0;
    std::memcpy(&count, slot.count.data(), sizeof count);
    if (count != round) die(name + " found the counter at " + std::to_string(count));
    return IBV_WC_SUCCESS;
  }

  Connection link_;
  Offer offer_{};
  std::uint64_t finished_ = 0;
};

unsigned next_number() {
  unsigned number = 0;
  if (!(std::cin >> number)) die("a number is missing");
  return number;
}

void obey(const std::string& host) {
  std::map<std::string, Stream> streams;
  for (std::string verb, port; std::cin >> verb >> port;) {
    ibv_wc_status status = IBV_WC_SUCCESS;
    if (verb == "connect") {
      streams.try_emplace(port, socket_address(host, port), next_number());
    } else if (verb == "run") {
      status = streams.at(port).run(next_number());
    } else if (verb == "close") {
      status = streams.at(port).close();
    } else {
      die("no such command: " + verb);
    }
    say(ibv_wc_status_str(status));
  }
}

}  // namespace
}  // namespace client

int main(int count, char** words) {
  if (count != 2) client::die("usage: stream_client ADDRESS");
  client::obey(words[1]);
}
