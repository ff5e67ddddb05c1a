// A datagram socket's UD queue pair.
#pragma once

#include "rsocket/completions.hpp"
#include "rsocket/cursor.hpp"
#include "rsocket/options.hpp"

namespace weft::rs {

class DatagramPort : Pinned {
 public:
  /// The way to a peer's adapter.
  struct Route {
    Owned<ibv_ah> handle;
    Header header;
    std::size_t most_data = 0;
  };

  explicit DatagramPort(const Options& options);
  Status open(Service& service, ibv_context* device, Token token);

  Completions& completions() { return completions_; }
  std::uint32_t number() const { return pair_->qp_num; }

  /// EXDEV if it leads through another device.
  Result<Route> find_route(const Address& local, const Address& peer);
  bool can_send() const { return sending_ < send_slots_; }
  bool all_sent() const { return sending_ == 0; }
  Status send(Cursor& from, const Route& route, std::uint32_t qpn);

  /// Takes completions, and hands over each datagram with its header.
  void drain(auto on_datagram) {
    completions_.drain([&](const ibv_wc& completion) {
      if (completion.wr_id < send_slots_) {
        --sending_;
      } else if (completion.status == IBV_WC_SUCCESS) {
        on_datagram(slot(completion.wr_id).first(completion.byte_len).subspan(sizeof(ibv_grh)));
        (void)post_receive(completion.wr_id);
      } else {
        broken_ = true;
      }
    });
    if (broken_) (void)restart();
  }

 private:
  /// With its header. rdma-core's receives hold no more.
  static constexpr std::uint32_t largest_datagram = 2048;
  static constexpr std::uint32_t slot_size = sizeof(ibv_grh) + largest_datagram;

  std::span<std::byte> slot(std::size_t index) {
    return slots_.bytes().subspan(index * slot_size, slot_size);
  }
  Status restart();
  Status post_receive(std::uint64_t index);

  const std::uint32_t send_slots_;  // these come first
  const std::uint32_t receive_slots_;
  Completions completions_;
  Region slots_;
  Owned<ibv_qp> pair_;
  std::uint32_t next_send_ = 0;
  std::uint32_t sending_ = 0;
  bool broken_ = false;
};

}  // namespace weft::rs
