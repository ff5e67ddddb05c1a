// A process's lines to the others of its host and network namespace, itself included.
#pragma once

#include <map>
#include <memory>

#include "fabric/groups.hpp"
#include "link/local/caller.hpp"
#include "link/local/sharing.hpp"

namespace weft::link::local {

/// Descriptors grow with peer processes, never with engines or queue pairs. It needs the control
/// lock, unless it says otherwise.
class Switchboard final : Pinned, Caller::Owner {
 public:
  /// The engines' links, whose locks the switchboard takes as it needs them.
  class Owner {
   public:
    /// Null unless the block is in one of our slots.
    virtual Link* link_for(wire::Block block) = 0;
    virtual void for_each_link(const std::function<void(Link&)>& visit) = 0;
    virtual void on_management(const wire::Mad& mad, const wire::Route& route) = 0;
    virtual void on_peer_gone(wire::Slot slot) = 0;

   protected:
    ~Owner() = default;
  };

  Switchboard(Host& host, Owner& owner, fabric::Names names, wire::Slot slot,
              const fabric::Prober& prober);
  /// Call it before anything else, and again for each further slot.
  Status listen(fabric::SlotClaim claim);

  const fabric::Names& names() const { return names_; }
  Tray& tray(std::uint32_t engine) const { return board_pages_.as<Board>().trays[engine]; }
  /// Under the control lock, which all engines share if there is anything in it.
  Sharing& sharing() { return sharing_; }

  // These need no lock.
  fabric::Groups& groups() { return groups_; }
  /// ECONNREFUSED if nobody has the slot.
  Result<std::shared_ptr<Line>> line_to(wire::Slot slot);
  /// The line to a slot, or a channel on it, may be of no more use.
  void on_unused(wire::Slot slot);

  // For the connection manager.
  /// Makes the line now. Fails only in a shortage: a peer that is not there is merely silent.
  Status reach(wire::Slot slot);
  /// While a slot has users, its end is noticed.
  void count_users(wire::Slot slot, int change);
  void send_management(wire::Slot slot, const wire::Mad& mad, const wire::Route& route);
  bool is_backed_up(wire::Slot slot);

  /// Acts on all that has come over the lines by now.
  void catch_up();

 private:
  enum class Source : std::uint32_t { listener, caller, line };
  static std::uint64_t token(Source source, std::uint32_t number) {
    return std::uint64_t{static_cast<std::uint32_t>(source)} << 32 | number;
  }

  Status make_board();
  Status watch(const Descriptor& socket, std::uint64_t token, int operation = EPOLL_CTL_ADD);
  /// False if nothing was ready.
  bool serve_ready();
  void accept_on(std::uint32_t listener);
  void resume_accepting();
  void hear_caller(std::uint32_t number);
  void hear_line(wire::Slot slot, std::uint32_t events);
  void bury_dead_lines();
  std::shared_ptr<Line> existing_line(wire::Slot slot);
  void retire_unused();

  Link* link_for(wire::Block block) override { return owner_.link_for(block); }
  void on_management(const ManagementMessage& message) override {
    owner_.on_management(message.mad, message.route);
  }

  Host& host_;
  Owner& owner_;
  fabric::Names names_;
  wire::Slot slot_;
  fabric::Groups groups_;
  Sharing sharing_;
  Descriptor board_memfd_;  // empty if the board could not be made shareable
  Mapping board_pages_;

  Descriptor epoll_;
  Reactor::Watch watch_;
  std::vector<Descriptor> listeners_;
  Timer resume_accepting_;
  std::map<std::uint32_t, std::unique_ptr<Caller>> callers_;
  std::vector<std::uint32_t> strangers_;  // callers that have yet to say hello, oldest first
  std::uint32_t last_caller_ = 0;
  std::vector<std::pair<wire::Slot, std::shared_ptr<Line>>> dead_lines_;
  std::array<int, wire::slot_count> users_{};

  Mutex mutex_;  // a leaf, for the lines
  std::map<wire::Slot, std::shared_ptr<Line>> lines_;

  Timer review_;
  std::atomic<bool> review_is_near_{false};
  Duration wait_for_readers_{};
  /// The peer that fell out of use last is kept a while, since it often comes again.
  std::atomic<wire::Slot> spared_{};
  std::atomic<Instant> spared_until_{};
};

}  // namespace weft::link::local
