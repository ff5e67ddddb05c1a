// What a process asks of the other members of its XRC domains.
#pragma once

#include <map>

#include "fabric/names.hpp"
#include "verbs/queue_pair.hpp"
#include "xrc/line.hpp"

namespace weft::xrc {

class Client;

/// What ibv_open_qp gives for a target of another process or context, which lives while this does.
class ForeignTarget final : public verbs::QueuePair {
 public:
  ForeignTarget(Client& client, verbs::XrcDomain& domain, wire::Qpn number);
  ~ForeignTarget() override;

  /// Has the target's process carry the order out, and mirrors the attributes that result. Releases
  /// the lock meanwhile.
  Status order(Order::Kind kind, Lock& held, const ibv_qp_attr& attributes = {}, int mask = 0);

 private:
  friend class Client;
  Client& client_;
  bool is_open_ = false;
};

/// Needs the control lock, unless it says otherwise.
class Client final : Pinned, public transport::Courier, Line::Owner {
 public:
  Client(verbs::Device& device, Reactor& reactor, const fabric::Names& names)
      : device_(device), reactor_(reactor), names_(names) {}

  void carry(const transport::Errand& errand, std::vector<std::byte> payload) override;

 private:
  friend class ForeignTarget;
  using Answer = std::shared_ptr<std::optional<Receipt>>;

  struct Callee {
    std::unique_ptr<Line> line;
    // What awaits an answer, by serial:
    std::map<std::uint32_t, wire::Qpn> errands;
    std::map<std::uint32_t, Answer> orders;
  };

  Result<Callee*> dial(wire::Slot slot);
  Result<Answer> send(wire::Qpn target, Order order);
  void on_message(Line& line, const Message& message, std::span<const std::byte> payload) override;
  void on_closed(Line& line) override;
  std::map<wire::Slot, Callee>::iterator find(const Line& line);
  void deliver(wire::Qpn target, const transport::Report& report, std::span<const std::byte> bytes);
  void refuse_errand(wire::Qpn target, std::uint32_t serial, std::string_view cause);
  static void announce(ForeignTarget& handle, ibv_event_type event);

  verbs::Device& device_;
  Reactor& reactor_;
  const fabric::Names& names_;
  std::map<wire::Slot, Callee> callees_;
  std::vector<ForeignTarget*> handles_;
  std::uint32_t last_serial_ = 0;
  Condition answered_;
};

}  // namespace weft::xrc
