// One side of a case: an open device with the usual objects.
#pragma once

#include <optional>

#include "harness/owner.hpp"
#include "harness/work.hpp"

namespace suite {

constexpr std::uint8_t port_number = 1;
constexpr unsigned remote_access =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr unsigned full_access = IBV_ACCESS_LOCAL_WRITE | remote_access;

/// Close to the end of the range, so that most cases wrap it.
constexpr std::uint32_t first_psn = 0xFF'FFF8;

struct QpOptions {
  ibv_qp_type type = IBV_QPT_RC;
  std::uint32_t depth = 128;
  std::uint32_t sges = 4;
  std::uint32_t inline_size = 64;
  bool signal_all = false;
  std::uint64_t send_ops = 0;  ///< nonzero makes an extended QP
  ibv_cq* send_cq = nullptr;   ///< null means the node's
  ibv_cq* recv_cq = nullptr;
  ibv_srq* srq = nullptr;

  unsigned access = remote_access;
  std::uint8_t timeout = 16;
  std::uint8_t retry_cnt = 7;
  std::uint8_t rnr_retry = 7;
  std::uint8_t reads = 16;  ///< the depth in both directions
};

/// For a case that waits for RETRY_EXC_ERR: gives up after about a quarter of a second.
constexpr QpOptions impatient{.timeout = 14, .retry_cnt = 3};

/// What a QP needs to know about its peer.
struct Address {
  ibv_gid gid;
  std::uint16_t lid;
  std::uint32_t qpn;
  std::uint32_t psn = first_psn;
};

/// The arguments of one ibv_modify_qp, with exactly the required attributes.
struct Transition {
  ibv_qp_attr attributes;
  int mask;

  int apply(ibv_qp* qp) { return ibv_modify_qp(qp, &attributes, mask); }
};

/// Uses a GRH only where the link needs one, or if `global` asks for it.
ibv_ah_attr route_on(const ibv_port_attr& port, const Address& peer, bool global = false);
Transition transition_on(const ibv_port_attr& port, ibv_qp_state to, const Address& peer,
                         const QpOptions& options);

ibv_context* open_device(int index = 0);
bool is_iwarp();
/// The macro, given its rights as a number: mixing enumerations there is deprecated.
inline ibv_mr* try_register(ibv_pd* pd, void* start, std::size_t size, unsigned access) {
  return ibv_reg_mr(pd, start, size, access);
}
ibv_qp_attr query(ibv_qp* qp);
inline ibv_qp_state state_of(ibv_qp* qp) { return query(qp).qp_state; }
/// Makes a transition that takes no attributes.
int move_to(ibv_qp* qp, ibv_qp_state state);

/// The event that iWARP raises where InfiniBand would complete `work` with `status`, if any.
std::optional<ibv_event_type> iwarp_event_for(const Work& work, ibv_wc_status status);

class Dialer;

class Node : public Owner {
 public:
  Node();
  /// Works on a context that rdma_cm owns.
  explicit Node(ibv_context* borrowed);

  ibv_context* context = nullptr;
  ibv_device_attr device{};
  ibv_port_attr port{};
  ibv_pd* pd = nullptr;
  ibv_cq* send_cq = nullptr;
  ibv_cq* recv_cq = nullptr;
  ibv_qp* qp = nullptr;  ///< the one made last; `post` and its neighbours use it
  ibv_qp_cap caps{};     ///< what that QP was granted

  bool is_ethernet() const { return port.link_layer == IBV_LINK_LAYER_ETHERNET; }
  int gid_index() const;
  std::size_t mtu() const { return std::size_t{128} << port.active_mtu; }

  /// Fresh, blank pages, not registered.
  Buffer map(std::size_t size);
  Buffer enroll(const Buffer& memory, unsigned access = full_access, Where where = {});
  /// Takes the result of any call that registers `memory`.
  Buffer adopt(const Buffer& memory, ibv_mr* mr, Where where = {});
  Buffer buffer(std::size_t size, unsigned access = full_access, Where where = {});

  ibv_cq* make_cq(int entries, ibv_comp_channel* channel = nullptr);
  ibv_srq* make_srq(std::uint32_t depth);
  ibv_qp_init_attr qp_request(const QpOptions& options = {}) const;
  /// Makes `qp`, in RESET.
  Address make_qp(const QpOptions& options = {}, Where where = {});

  Address address() const;
  ibv_ah_attr route_to(const Address& peer, bool global = false) const {
    return route_on(port, peer, global);
  }
  ibv_ah* make_ah(const Address& peer, bool global = false);

  Transition transition(ibv_qp_state to, const Address& peer, const QpOptions& options = {}) const {
    return transition_on(port, to, peer, options);
  }
  /// Takes `qp` from RESET to `last`.
  void bring_up(const Address& peer, const QpOptions& options = {}, ibv_qp_state last = IBV_QPS_RTS,
                Where where = {}) const;
  /// Makes `qp`, connected to itself.
  void loop_back(const QpOptions& options = {});
  Dialer& dialer();

  void post(const Work& work, Where where = {}) const;
  void receive(const Buffer& buffer, std::uint64_t id = 0, Where where = {}) const;
  ibv_wc sent(ibv_wc_status status = IBV_WC_SUCCESS, Where where = {}) const;
  ibv_wc received(ibv_wc_status status = IBV_WC_SUCCESS, Where where = {}) const;
  /// Posts `work` and waits for its completion. On iWARP a SEND or WRITE completes before the peer
  /// has it, so this also waits until a WRITE or a SEND to itself has landed, or for the event of a
  /// remote error.
  ibv_wc perform(const Work& work, ibv_wc_status status = IBV_WC_SUCCESS, Where where = {}) const;

  /// Waits for the next asynchronous event, and leaves it to the caller to acknowledge.
  ibv_async_event take_event(ibv_event_type type, Where where = {}) const;
  ibv_async_event expect_event(ibv_event_type type, Where where = {}) const;

 private:
  void set_up();

  Dialer* dialer_ = nullptr;
  const ibv_qp* mirrored_ = nullptr;
};

}  // namespace suite
