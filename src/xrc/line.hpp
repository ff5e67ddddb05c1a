// A connection between two processes of one user that share an XRC domain.
#pragma once

#include <deque>

#include "base/reactor.hpp"
#include "transport/errand.hpp"

namespace weft::xrc {

/// About an XRC target, from a process that has it open or wants to.
struct Order {
  enum class Kind : std::uint32_t { open, modify, query, close };

  Kind kind;
  std::uint32_t serial;
  verbs::XrcFile domain;
  int mask;
  ibv_qp_attr attributes;
};

struct Receipt {
  std::uint32_t serial;
  int error;
  ibv_qp_attr attributes;
};

/// The side that has dialled sends errands and orders. The other answers, and tells of events.
struct Message {
  enum class Kind : std::uint32_t { errand, report, order, receipt, event };

  Kind kind;
  wire::Qpn target;
  union {
    transport::Errand errand;
    transport::Report report;
    Order order;
    Receipt receipt;
    ibv_event_type event;
  };
};

/// Needs the control lock.
class Line : Pinned {
 public:
  class Owner {
   public:
    virtual void on_message(Line& line, const Message& message,
                            std::span<const std::byte> payload) = 0;
    /// Destroys the line.
    virtual void on_closed(Line& line) = 0;

   protected:
    ~Owner() = default;
  };

  /// EACCES if the other end is another user's.
  static Result<std::unique_ptr<Line>> adopt(Descriptor socket, Reactor& reactor, Owner& owner);
  Line(Descriptor socket, Reactor& reactor, Owner& owner)
      : socket_(std::move(socket)), owner_(owner), watch_(reactor, [this] { on_ready(); }) {}

  /// Never waits. What cannot be sent ends the line, later.
  void send(const Message& message, std::span<const std::byte> payload = {});

 private:
  void on_ready();
  void flush();

  Descriptor socket_;
  Owner& owner_;
  std::deque<std::vector<std::byte>> unsent_;
  Reactor::Watch watch_;
};

}  // namespace weft::xrc
