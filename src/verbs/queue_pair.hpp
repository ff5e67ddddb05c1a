// A queue pair: its state, its two queues, and how their requests complete or flush.
#pragma once

#include <optional>
#include <string_view>

#include "base/prefetch.hpp"
#include "verbs/device.hpp"
#include "verbs/receiver.hpp"
#include "verbs/send_queue.hpp"

namespace weft::verbs {

class QueuePair : public Object, public std::enable_shared_from_this<QueuePair> {
 public:
  /// Each type uses the parents that it needs; the others must be null.
  struct Options {
    ibv_qp_type type;
    ibv_qp_cap sizes;
    bool signal_all = false;
    bool hears_own_multicast = true;
    Domain* domain = nullptr;
    XrcDomain* xrc_domain = nullptr;
    CompletionQueue* send_cq = nullptr;
    CompletionQueue* receive_cq = nullptr;
    SharedReceiveQueue* shared_queue = nullptr;
    /// An XRC target of another process, whose number it then bears. No packet finds it.
    std::optional<wire::Qpn> stands_for;
  };

  static Result<std::unique_ptr<QueuePair>> create(Context& context, Options options);
  QueuePair(Context& context, const Options& options, EngineCore& engine);
  ~QueuePair() override;

  EngineCore& engine() const { return engine_; }
  inspect::Counters& counters() const { return counters_; }
  EngineCore* guardian() const override { return &engine_; }
  wire::Qpn number() const { return number_; }
  ibv_qp_type type() const { return type_; }
  ibv_qp_state state() const { return attributes_.qp_state; }
  const ibv_qp_attr& attributes() const { return attributes_; }
  /// The same with the PSNs that come next, as mlx5 and rxe give them.
  ibv_qp_attr query() const;
  ibv_qp_cap sizes() const;
  const wire::Route& route() const { return route_; }
  const Domain* protection() const { return protection_; }
  const XrcIdentity* xrc_domain() const { return xrc_identity_.get(); }
  /// The handle that an XRC target keeps open. Null once only other processes have the target.
  void use_xrc_domain(XrcDomain* domain) { xrc_domain_ = Use(domain); }
  bool hears_own_multicast() const { return hears_own_multicast_; }
  bool accepts_packets() const { return state() >= IBV_QPS_RTR && state() != IBV_QPS_ERR; }
  Transport* transport() const { return transport_.get(); }
  SendQueue& sends() { return sends_; }
  const ReceiveQueue& receives() const { return receives_; }
  ReceiveQueue& receives() { return receives_; }
  Receiver& receiver() { return receiver_; }

  /// Whether a message has come lately whose completion the program has yet to poll.
  bool has_unpolled_message() const {
    return receive_cq_ && receive_cq_->holds_message_for(number_);
  }

  // For the program.

  /// On failure nothing has changed.
  Status modify(const ibv_qp_attr& wanted, int mask);
  /// Queues a request. Nothing is sent until ring_doorbell().
  Status post_send(const ibv_send_wr& request, const wire::Route* route) {
    if (state() < IBV_QPS_RTS) [[unlikely]] {
      return refuse_early_send();
    }
    return sends_.post(request, route, number_);
  }
  void ring_doorbell() {
    if (!as_sender_.linked()) [[unlikely]] {
      engine_.senders.add(as_sender_);
    }
    if (state() == IBV_QPS_RTS) [[likely]] {
      transport_->transmit();
    } else if (state() >= IBV_QPS_SQE) {
      flush_sends();
    }
  }
  /// Whether Transport::post can stand for those two.
  bool is_in_full_swing() const {
    return state() == IBV_QPS_RTS && type_ != IBV_QPT_UD && as_sender_.linked();
  }
  Status post_receive(const ibv_recv_wr& request) {
    return queues_receives() ? receives_.post(request) : post_unusual_receive(request);
  }
  /// For one with a single SGE. After false nothing has happened, and post_receive() has the
  /// answer.
  bool try_post_receive(const ibv_recv_wr& request) {
    return queues_receives() && receives_.try_post(request, 1);
  }
  Status attach(const IpAddress& group, std::uint16_t lid);
  Status detach(const IpAddress& group);
  std::uint32_t groups() const { return groups_; }

  /// For one that stands for another process's: takes on its attributes, and does nothing else.
  void mirror(const ibv_qp_attr& attributes) { attributes_ = attributes; }

  /// For iWARP's connection manager: gives a queue pair below RTS its connection, and RTS.
  void take_connection(std::unique_ptr<Transport> transport, const IpAddress& peer,
                       std::uint8_t outbound_reads, std::uint8_t inbound_reads);

  // For the transport.

  /// All that an ordinary message needs of it.
  void prefetch() const {
    __builtin_prefetch(&domain_);
    __builtin_prefetch(&attributes_);
    weft::prefetch(&as_sender_, sizeof as_sender_ + sizeof sends_ + sizeof receives_ + 64);
    __builtin_prefetch(&transport_);
  }

  /// The memory of `request`, from `offset` on.
  Result<void, Access> resolve(const SendRequest& request, std::uint32_t offset,
                               std::uint32_t length, Segments& into) const {
    if (request.has(IBV_SEND_INLINE)) {
      into.add(plain_segment(request.inline_data() + offset, length));
      return {};
    }
    return device().keys.resolve(request.sges(), offset, length, protection_,
                                 fetches(request.opcode) ? local_write : local_read, into);
  }
  /// The memory that `request` names, if it is one ordinary piece with these rights. Otherwise
  /// null.
  std::byte* plain_memory(const SendRequest& request, std::uint32_t rights) const {
    if (request.sge_count != 1) return nullptr;
    return device().keys.plain_memory(request.sges()[0], request.length, protection_, rights);
  }
  /// The oldest send has succeeded.
  void complete_send() {
    counters_.note_traffic();
    retire_send(IBV_WC_SUCCESS);
  }
  /// The same for that many, none of which is signaled.
  void complete_unsignaled_sends(std::uint32_t count) {
    if (count == 0) return;
    counters_.note_traffic();
    sends_.retire_unsignaled(count);
  }
  /// Binds or invalidates a window, as the oldest send asks. False if that failed it.
  bool run_local_request();
  /// Fails the oldest send, says why, and puts the queue pair in ERR, or in SQE if unreliable.
  void fail_send(ibv_wc_status status, std::string_view cause);
  /// Completes the receive that receiver() holds.
  void complete_receive(ibv_wc& wc, bool solicited) {
    wc.qp_num = number_.value;
    if (!receiver_.complete(wc, solicited)) [[unlikely]] {
      engine_.agenda.add(on_overrun_);
    }
  }
  /// Fails the held receive and says why. An unreliable queue pair outlives a sender's mistake.
  void spoil_receive(ibv_wc_status status, std::string_view cause);
  /// The same, and puts the queue pair in ERR.
  void fail_receive(ibv_wc_status status, std::string_view cause);
  /// Raises `event`, says why, and puts the queue pair in ERR.
  void fail(ibv_event_type event, std::string_view cause);
  void enter_error();
  /// Tells the program, and every process that has opened it as an XRC target.
  [[gnu::cold, gnu::noinline]] void announce(ibv_event_type event);
  bool awaits_first_request() const { return state() == IBV_QPS_RTR && !established_; }
  /// A request has arrived in RTR.
  void note_established();
  /// Raises the drained event if SQD waits for it.
  [[gnu::noinline]] void check_drained();

 private:
  bool queues_receives() const {
    return has_own_receives_ && state() != IBV_QPS_RESET && state() != IBV_QPS_ERR;
  }
  void retire_send(ibv_wc_status status);
  void end_receive(ibv_wc_status status);
  [[gnu::noinline]] void flush_sends();
  void flush_receives();
  void discard_work();
  [[gnu::cold, gnu::noinline]] Status refuse_early_send() const;
  [[gnu::cold, gnu::noinline]] Status post_unusual_receive(const ibv_recv_wr& request);

  // Aligned, so that the queue pairs of two threads share no cache line.
  alignas(128) EngineCore& engine_;
  inspect::Counters& counters_;
  Use<Domain> domain_;
  Use<XrcDomain> xrc_domain_;
  Use<CompletionQueue> send_cq_;
  Use<CompletionQueue> receive_cq_;
  Use<SharedReceiveQueue> shared_queue_;
  const Domain* protection_;
  ibv_qp_type type_;
  bool has_own_receives_;
  bool hears_own_multicast_;
  bool established_ = false;
  bool is_stand_in_;
  std::uint32_t groups_ = 0;
  ibv_qp_attr attributes_{};
  wire::Route route_{};
  Sender as_sender_{*this};
  SendQueue sends_;
  ReceiveQueue receives_;
  Receiver receiver_;
  Task on_overrun_;
  std::unique_ptr<Transport> transport_;
  wire::Qpn number_;
  std::shared_ptr<const XrcIdentity> xrc_identity_;
};

}  // namespace weft::verbs
