// What `weft why` is told.
#include "abi/cm/handles.hpp"
#include "debug/control.hpp"
#include "debug/sleepers.hpp"

namespace weft::debug {
namespace {

using verbs::QueuePair;

/// A word for the command, and what else is known.
std::pair<const char*, verbs::Wait> wait_of(QueuePair& qp) {
  verbs::SendQueue& sends = qp.sends();
  if (!qp.accepts_packets()) return {"nothing", {}};
  const verbs::Wait wait = qp.transport()->wait();
  if (wait.kind != verbs::Wait::none)
    return {wait.kind == verbs::Wait::for_receive ? "receive" : "answer", wait};
  if (!sends.empty() && qp.state() == IBV_QPS_SQD) return {"rts", {}};
  if (sends.capacity() != 0 && sends.occupancy().used == sends.capacity()) return {"poll", {}};
  const bool listens = qp.receives().size() != 0 || qp.receiver().shared() != nullptr;
  return {listens ? "message" : "nothing", {}};
}

Record describe_wait(QueuePair& qp, adapter::Adapter& adapter) {
  const auto [word, wait] = wait_of(qp);
  Record record{
      "wait",
      {{"qp", qp.number().value},
       {"state", verbs::name_of(qp.state())},
       {"for", word},
       {"milliseconds", static_cast<std::uint64_t>(wait.so_far / std::chrono::milliseconds{1})},
       {"remark", wait.remark},
       {"progress",
        text("{} {} {}", qp.sends().oldest(), qp.query().rq_psn, qp.receives().size())}}};
  if (qp.transport() == nullptr || qp.type() == IBV_QPT_UD) return record;
  record.fields.insert(record.fields.end(), {{"path", adapter.name_of_path(qp.route())},
                                             {"peer", qp.route().destination.to_string()},
                                             {"peer_qp", qp.attributes().dest_qp_num}});
  return record;
}

Record describe_wait(const ThreadState& thread, Session& session) {
  constexpr std::array names{"running", "reading", "watching", "locked out", "elsewhere"};
  Record record{"thread",
                {{"id", static_cast<std::uint64_t>(thread.id)}, {"doing", names.at(thread.doing)}}};
  const auto has = [&](int number) { return std::ranges::count(thread.descriptors, number) != 0; };
  std::size_t ours = 0;
  const auto add = [&](const char* what) {
    ++ours;
    record.fields.emplace_back("for", what);
  };
  session.handles.for_each<abi::ChannelHandle>([&](abi::ChannelHandle& channel) {
    if (!has(channel.object().events().descriptor())) return;
    add("a completion event");
    record.fields.emplace_back("remark", explain_deafness(session, channel.object()));
  });
  session.handles.for_each<abi::rdma::EventChannelHandle>([&](auto& channel) {
    if (has(channel.events.descriptor())) add("an rdma_cm event");
  });
  for (verbs::Context* const context : session.adapter->device().contexts) {
    if (has(context->events().descriptor())) add("an asynchronous event");
  }
  record.fields.emplace_back("others",
                             thread.descriptors.size() - std::min(ours, thread.descriptors.size()));
  return record;
}

}  // namespace

std::string describe_waits(Session& session) {
  adapter::Adapter& adapter = *session.adapter;
  std::uint64_t polls = 0;
  adapter.device().engines.for_each(
      [&](verbs::EngineCore& each) { polls += engine::Engine::of(each).polls(); });
  std::string lines = Record{"polls", {{"count", polls}}}.line();
  for (const ThreadState& thread : look_at_threads())
    lines += describe_wait(thread, session).line();
  adapter.device().queue_pairs.for_each([&](QueuePair& qp) {
    const verbs::Custody custody(qp);
    lines += describe_wait(qp, adapter).line();
  });
  adapter.connections().for_each([&](const cm::Id& id) {
    if (id.stage() != cm::Id::Stage::connecting) return;
    lines +=
        Record{
            "connection",
            {{"qp", id.connection().queue_pair().value},
             {"phase", id.connection().phase()},
             {"unread",
              id.channel().has([&](const cm::Event& event) { return event.id == &id; }) ? 1U : 0U},
             {"local", id.local().to_string()},
             {"remote", id.remote().to_string()}}}
            .line();
  });
  return lines;
}

}  // namespace weft::debug
