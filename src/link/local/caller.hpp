// The answering end of a line. It needs the control lock, and takes an engine's to change a
// channel.
#pragma once

#include <map>
#include <memory>

#include "link/local/line.hpp"

namespace weft::link::local {

class Inbox;
class Link;

class Caller : Pinned {
 public:
  class Owner {
   public:
    /// Null unless the block is in one of our slots.
    virtual Link* link_for(wire::Block block) = 0;
    virtual void on_management(const ManagementMessage& message) = 0;

   protected:
    ~Owner() = default;
  };

  Caller(Host& host, Owner& owner, Descriptor socket, const Descriptor& board);

  const Descriptor& socket() const { return socket_; }
  /// 0 until it has said hello.
  wire::Slot slot() const { return slot_; }
  /// Handles some of the messages that wait. False once the line has ended.
  bool hear();
  /// What is left in them is delivered first.
  void close_channels();

 private:
  struct Opened {
    Link* link;
    Inbox* inbox;
  };

  bool greet(const Message& hello);
  void act_on(const Message& message, std::span<const Descriptor> descriptors);
  void open(const Message& message, std::span<const Descriptor> parts);

  Host& host_;
  Owner& owner_;
  Descriptor socket_;  // the inboxes ring back on it
  const Descriptor& board_;
  wire::Slot slot_{};
  std::map<Ends, Opened> channels_;
};

}  // namespace weft::link::local
