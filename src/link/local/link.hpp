// One engine's link to the processes of this host and network namespace, this one included.
#pragma once

#include <map>

#include "link/local/peer.hpp"
#include "link/local/roster.hpp"
#include "link/local/switchboard.hpp"
#include "verbs/engine_core.hpp"

namespace weft::link::local {

class Link final : Pinned {
 public:
  Link(Host& host, verbs::EngineCore& engine, Switchboard& switchboard);

  // These need the engine's lock.
  /// With a `route`, the peer checks that each request is addressed to it.
  Result<std::shared_ptr<transport::Path>> connect(wire::Qpn own, wire::Qpn peer,
                                                   const wire::Route* route);
  transport::Sent send_datagram(const wire::Route& route, const wire::Run& run,
                                const Segments& payload, Task& retry) {
    return peer({run.source_qp.block(), run.dest_qp.block()})->send(run, payload, &route, retry);
  }
  transport::Sent send_multicast(const wire::Route& route, const wire::Run& run,
                                 const Segments& payload, Task& retry);
  void revoke(std::uint32_t key);
  void withdraw_share(std::size_t place);
  /// Instruments are to see every packet from now on.
  void end_leases();

  /// Takes in about `budget` requests and retries blocked senders. Returns how much happened.
  std::size_t take_in(std::size_t budget, Taker taker) {
    std::size_t count = roster_.take_in(budget, taker);
    if (!surroundings_.congested.empty()) [[unlikely]] {
      count += serve_congested();
    }
    return count;
  }
  /// Takes in what has arrived by now.
  void catch_up();
  void announce(Attention attention);
  /// Call it now and then, and after falling asleep.
  void keep_up() { roster_.keep_up(); }
  /// The program has polled in vain for a while.
  void on_idle();
  /// The program polls enough to be relied on again.
  void declare_attended();

  // For the switchboard, under the control lock. These take the engine's, if they need it.
  Host& host() const { return surroundings_.host; }
  void call() const { host().call(); }
  /// Null if there is no place for it.
  Inbox* open(std::unique_ptr<Inbox> inbox);
  void close(Inbox& inbox);
  void on_doorbell(Inbox& inbox);
  void on_granted(Inbox& inbox, std::unique_ptr<DirectAccess> direct);
  void on_share(Inbox& inbox, const Message& share, const Descriptor& memfd);
  void on_refused(const Line& line, Ends ends);
  void on_line_closed(const Line& line);
  void retire_unused(Retirement& retirement);

 private:
  const std::shared_ptr<Peer>& peer(Ends ends);
  template <class Visit>
  void for_each_grantor(Visit visit);
  [[gnu::noinline]] std::size_t serve_congested();

  Roster roster_;
  Peer::Surroundings surroundings_;
  verbs::EngineCore& engine_;
  std::map<Ends, std::shared_ptr<Peer>> peers_;
  std::vector<wire::Slot> members_;  // of the group that was sent to last
};

}  // namespace weft::link::local
