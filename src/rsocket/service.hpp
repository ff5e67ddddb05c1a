// The thread that does what the kernel does for a socket while the program is elsewhere: it
// connects, accepts, wakes sleepers, notices dead peers and finishes closing.
#pragma once

#include <set>
#include <unordered_map>

#include "rsocket/address.hpp"
#include "rsocket/formats.hpp"
#include "rsocket/hidden_file.hpp"
#include "rsocket/waiting.hpp"

namespace weft::rs {

class Socket;

/// For rdma_resolve_addr and rdma_resolve_route.
constexpr int resolve_timeout_ms = 2000;

/// Names a socket in an event, which may outlive it. Never used twice.
enum class Token : std::uintptr_t {};

inline void* as_context(Token token) { return reinterpret_cast<void*>(token); }

/// A copy of an rdma_cm event that has been acknowledged.
struct CmEvent {
  rdma_cm_event_type type;
  int status;
  std::optional<Hello> hello;
  std::uint8_t initiator_depth;
  std::uint8_t responder_resources;
  Owned<rdma_cm_id> request;  // dropping it rejects the request
};

/// It starts with the first rsocket of a process, and lasts as long as the process.
class Service : Pinned {
 public:
  static Result<Service*> get();
  /// For a forked child.
  static void abandon_inherited();

  /// The one that has a local address, or else the first.
  ibv_context* device_for(Address local) const;
  bool has_several_devices() const { return devices_.size() > 1; }
  bool is_iwarp() const { return devices_[0]->device->transport_type == IBV_TRANSPORT_IWARP; }

  Token enrol(std::weak_ptr<Socket> socket);
  void forget(Token token);

  // Events of what these make go to the socket that `token` names.
  Result<Owned<rdma_cm_id>> make_id(Token token);
  Result<Owned<ibv_cq>> make_queue(ibv_context* device, Token token, int entries);
  Status watch(Token token, const HiddenFile& file);
  void unwatch(const HiddenFile& file);
  /// Replaces the socket's one timer.
  void set_timer(Token token, const Deadline& due);

  /// For a process that exits: closes its sockets, and waits a while for their data to arrive.
  static void take_leave();

 private:
  struct Member {
    std::weak_ptr<Socket> socket;
    Deadline timer;
  };

  Status start();
  void run();
  /// False when the thread is to end.
  bool step();
  void dispatch(Token source);
  void take_cm_event();
  void take_completion_event();
  /// Gives the milliseconds until the next one, or -1.
  int run_timers();
  void leave();
  bool all_have_left();
  std::shared_ptr<Socket> find(Token token);

  std::vector<ibv_context*> devices_;
  // Empty after leave(), which changes them under the mutex.
  Owned<rdma_event_channel> cm_events_;
  std::vector<Owned<ibv_comp_channel>> completions_;  // one for each device
  HiddenFile epoll_;
  HiddenFile bell_;
  std::atomic<bool> leaving_{false};
  CallSleeper leaver_;

  std::mutex mutex_;  // never held while a socket is called
  std::uintptr_t last_token_ = 0;
  std::unordered_map<Token, Member> members_;
  std::set<std::pair<Instant, Token>> timers_;
};

}  // namespace weft::rs
