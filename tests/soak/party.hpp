// One of two programs that talk while either may run short. It handles errors as a careful program
// does: a call that fails is made again once the shortage is over, and a connection that fails is
// given up on both sides.
#pragma once

#include <atomic>

#include "harness/cm.hpp"
#include "shortage.hpp"

namespace suite {

/// What the two parties share during one conversation.
struct Table {
  struct Card {
    Endpoint endpoint;
    Address connected, datagram;
    Buffer memory;
  };

  std::array<Card, 2> cards;
  std::array<std::atomic<unsigned>, 2> meetings;
  std::atomic<bool> given_up;
  bool must_succeed;
};

class Party : public Owner {
 public:
  static constexpr std::size_t half = 160 * kib;
  using Conversation = void (*)(Party&);

  /// `memory` has two halves. The first is sent, and the second is for what comes in.
  Party(Table& table, bool is_server, const Buffer& memory)
      : is_server(is_server), memory(memory), table_(table) {}

  void hold(Conversation conversation);

  const bool is_server;
  Buffer memory;
  ibv_comp_channel* channel = nullptr;
  ibv_pd* pd = nullptr;
  ibv_cq* cq = nullptr;

  Table::Card& own_card() { return table_.cards[is_server ? 1 : 0]; }
  const Table::Card& peers_card() { return table_.cards[is_server ? 0 : 1]; }

  /// `verb` gives 0, an errno, or -1 with errno set.
  void call(const std::function<int()>& verb, Where where = {});

  template <class Verb>
  auto* make(Verb verb, Where where = {}) {
    decltype(verb()) object = nullptr;
    call([&] { return (object = verb()) == nullptr ? -1 : 0; }, where);
    return own(object, where);
  }

  /// A wait that lasts ends the shortage, since the adapter may be waiting that out.
  void await(const std::function<bool()>& condition, const std::string& what, Where where = {});
  /// Waits until the other party has come as far.
  void meet(Where where = {});
  [[noreturn]] void give_up(const std::string& reason, Where where = {});

  /// Makes the domain, the CQ and its channel, and registers the memory.
  void furnish(ibv_context* context);
  ibv_qp_init_attr qp_request(ibv_qp_type type) const;
  ibv_wc complete(ibv_wc_status status = IBV_WC_SUCCESS, Where where = {});
  /// Uses every operation, from the client to the server and back, and then fails the connection.
  void exercise(ibv_qp* qp);

 private:
  struct GivenUp {};

  void request(ibv_qp* qp);
  void respond(ibv_qp* qp);

  Table& table_;
};

void converse_through_rdma_cm(Party& party);
/// Connects by ibv_modify_qp, and sends datagrams to a queue pair and to a group.
void converse_through_verbs(Party& party);

}  // namespace suite
