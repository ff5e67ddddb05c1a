// The part of an id that depends on the wire: how it holds its port, and how it meets its peer.
#pragma once

#include <span>

#include "base/pinned.hpp"
#include "cm/event.hpp"
#include "cm/network.hpp"

namespace weft::cm {

inline constexpr std::uint8_t most_retries = 7;

/// Why an id is being bound.
enum class Purpose { connect, unknown };

class Connection : Pinned {
 public:
  explicit Connection(Id& id) : id_(id) {}
  virtual ~Connection() = default;

  const Path& path() const { return path_; }
  void set_path(const Path& path) { path_ = path; }
  ibv_ah_attr address_of(const wire::Route& route) const;

  /// Vendor options (ECE), which only the InfiniBand CM's request and reply carry.
  void set_own_options(const ibv_ece& options) { own_options_ = options; }
  const ibv_ece& peer_options() const { return peer_options_; }

  /// Ours, once the program has connected or accepted. Otherwise 0.
  virtual wire::Qpn queue_pair() const = 0;
  /// For `weft ps`, once it has begun to connect.
  virtual const char* phase() const = 0;

  // For the id.
  /// Port 0 asks for any free one. Gives the port.
  virtual Result<std::uint16_t> bind(const SocketAddress& address, Purpose purpose) = 0;
  virtual void unbind() = 0;
  virtual Status listen() = 0;
  /// The id has turned out to be a client.
  virtual void note_client() {}
  /// The program has taken a request from a backlog that was full.
  virtual void note_room_in_backlog() {}

  // For the program.
  /// The read depths that the peer has asked for.
  virtual rdma_conn_param depths() const = 0;
  virtual Status connect(const rdma_conn_param& parameters) = 0;
  /// What accept() would say, so that the queue pair is not changed in vain.
  virtual Status check_accept(const rdma_conn_param& parameters) const = 0;
  virtual Status accept(const rdma_conn_param& parameters) = 0;
  virtual Status reject(std::span<const std::byte> private_data, std::uint16_t reason) = 0;
  /// The active side's queue pair is ready for the reply that came.
  virtual Status confirm() { return fail(EINVAL); }
  /// Data has arrived, so the last message of the handshake need not.
  virtual Status assume_established() { return fail(EINVAL); }
  virtual Status disconnect() = 0;
  /// The id is being destroyed.
  virtual void abandon() = 0;
  /// Fills in the attributes for the state that `attributes` names, and gives their mask. The id
  /// must have a device.
  virtual Result<int> queue_pair_attributes(ibv_qp_attr& attributes) const = 0;

 protected:
  static std::span<const std::byte> private_data_in(const rdma_conn_param& parameters);
  static Failure<Errno> refuse_without_request(const char* call);

  Id& id_;
  Path path_;
  ibv_ece own_options_{};
  ibv_ece peer_options_{};
};

}  // namespace weft::cm
