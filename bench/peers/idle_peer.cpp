// idle_peer server|client|alone PORT: what a connected process costs while it does nothing.
// The two sides trade one message each way and sleep. `alone` never touches RDMA, as a baseline.
#include <rdma/rdma_verbs.h>

#include <array>
#include <ctime>
#include <fstream>
#include <string_view>
#include <thread>

#include "measure.hpp"

namespace weft::bench {
namespace {

constexpr std::chrono::seconds idle_time{2};

class Connection {
 public:
  Connection(bool server, const char* port) {
    const rdma_addrinfo hints{.ai_flags = server ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* address = nullptr;
    require(rdma_getaddrinfo("127.0.0.1", port, &hints, &address) == 0, "rdma_getaddrinfo");
    ibv_qp_init_attr shape{.cap = {2, 2, 1, 1}, .sq_sig_all = 1};
    require(rdma_create_ep(&id_, address, nullptr, &shape) == 0, "rdma_create_ep");
    if (server) require(rdma_listen(id_, 1) == 0 && rdma_get_request(id_, &id_) == 0, "listen");
    region_ = rdma_reg_msgs(id_, memory_.data(), memory_.size());
    require(region_ != nullptr, "rdma_reg_msgs");
    for (int message = 0; message < 2; ++message) {
      require(rdma_post_recv(id_, nullptr, &memory_[0], 1, region_) == 0, "rdma_post_recv");
    }
    require((server ? rdma_accept : rdma_connect)(id_, nullptr) == 0, "connecting");
  }

  void trade_messages() {
    ibv_wc sent{};
    ibv_wc received{};
    require(rdma_post_send(id_, nullptr, &memory_[1], 1, region_, 0) == 0 &&
                rdma_get_send_comp(id_, &sent) == 1 && sent.status == IBV_WC_SUCCESS &&
                rdma_get_recv_comp(id_, &received) == 1 && received.status == IBV_WC_SUCCESS,
            "trading messages");
  }

 private:
  std::array<char, 2> memory_{};
  rdma_cm_id* id_ = nullptr;
  ibv_mr* region_ = nullptr;
};

void report_memory() {
  double pages = 0;
  double resident_pages = 0;
  require(!(std::ifstream("/proc/self/statm") >> pages >> resident_pages).fail(), "statm");
  std::printf("resident_mebibytes %.3f\n", resident_pages * getpagesize() / (1 << 20));
}

void idle(bool server, const char* port) {
  Connection connection(server, port);
  connection.trade_messages();
  const auto start = Clock::now();
  const std::clock_t used_before = std::clock();  // of every thread
  std::this_thread::sleep_for(idle_time);
  const double used = static_cast<double>(std::clock() - used_before) / CLOCKS_PER_SEC;
  std::printf("percent_of_a_core %.4f\n", 100 * used / seconds_since(start));
  report_memory();
  connection.trade_messages();  // so that neither leaves while the other measures
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** words) {
  const std::string_view role = count == 3 ? words[1] : "";
  if (role == "alone") {
    weft::bench::report_memory();
  } else if (role == "server" || role == "client") {
    weft::bench::idle(role == "server", words[2]);
  } else {
    std::fputs("usage: idle_peer server|client|alone PORT\n", stderr);
    return 2;
  }
}
