// What `weft ps` and `weft top` are told. The keys are those of `weft ps --json`.
#include "abi/cm/handles.hpp"
#include "debug/control.hpp"
#include "debug/room.hpp"

namespace weft::debug {
namespace {

Record describe(verbs::QueuePair& qp, adapter::Adapter& adapter) {
  Record record{"queue_pairs",
                {{"number", qp.number().value},
                 {"device", qp.port().name},
                 {"type", verbs::name_of_type(qp.type())},
                 {"state", verbs::name_of(qp.state())},
                 {"sends", qp.sends().occupancy().used},
                 {"send_depth", qp.sends().capacity()},
                 {"receives", qp.receives().size()},
                 {"receive_depth", qp.receives().capacity()}}};
  if (const verbs::SharedReceiveQueue* const srq = qp.receiver().shared())
    record.fields.emplace_back("srq", srq->number().value);
  if (qp.transport() == nullptr || qp.type() == IBV_QPT_UD) return record;
  const wire::Route& route = qp.route();
  const verbs::Port& port = qp.port();
  record.fields.emplace_back("path", adapter.name_of_path(route));
  record.fields.emplace_back(
      "peer", port.infiniband ? text("LID {}", route.lid) : route.destination.to_string());
  if (port.dialect.has_packets) record.fields.emplace_back("peer_qp", qp.attributes().dest_qp_num);
  return record;
}

const char* state_of(const verbs::Port& port) {
  return port.removed ? "removed" : port.is_down() ? "down" : "active";
}

Record describe(const verbs::Port& port, const verbs::Device& device) {
  const inspect::Counters counters = device.counters_of(port);
  return {"devices",
          {{"name", port.name},
           {"interface", port.interface},
           {"port", state_of(port)},
           {"bytes_sent", counters.bytes_sent},
           {"bytes_received", counters.bytes_received},
           {"retries", counters.ack_timeouts + counters.sequence_naks}}};
}

Record describe(const verbs::Region& region) {
  return {"regions",
          {{"address", text("{}", region.range().memory)},
           {"length", region.range().length},
           {"lkey", region.lkey()},
           {"rkey", region.grant().key},
           {"access", verbs::describe_rights(region.grant().rights)}}};
}

Record describe(const cm::Id& id) {
  using Stage = cm::Id::Stage;
  constexpr std::array stages{
      "idle", "bound", "listening", "resolving", "address-resolved", "route-resolved"};
  Record record{"cm_ids",
                {{"state", id.stage() == Stage::connecting
                               ? id.connection().phase()
                               : stages.at(static_cast<std::size_t>(id.stage()))}}};
  if (id.stage() >= Stage::bound) record.fields.emplace_back("local", id.local().to_string());
  if (id.stage() >= Stage::resolving) record.fields.emplace_back("remote", id.remote().to_string());
  return record;
}

}  // namespace

Record describe_process(Session& session) {
  const verbs::Device& device = session.adapter->device();
  const inspect::Counters counters = device.total_counters();
  const HandleTable& handles = session.handles;
  const auto troubled = std::ranges::find_if(
      device.ports, [](const verbs::Port& port) { return port.removed || port.is_down(); });
  return {"process",
          {{"program", program_invocation_short_name},
           {"fabric", session.adapter->settings().fabric},
           {"port", state_of(troubled != device.ports.end() ? *troubled : device.ports[0])},
           {"queue_pair_count", handles.count<QpHandle>()},
           {"protection_domains", handles.count<DomainHandle>()},
           {"address_handles", handles.count<AhHandle>()},
           {"memory_windows", handles.count<WindowHandle>()},
           {"completion_channels", handles.count<ChannelHandle>()},
           {"bytes_sent", counters.bytes_sent},
           {"bytes_received", counters.bytes_received},
           {"packets_sent", counters.packets_sent},
           {"packets_received", counters.packets_received},
           {"retries", counters.ack_timeouts + counters.sequence_naks},
           {"rnrs", counters.rnr_naks + counters.out_of_buffer},
           {"errors", counters.failures + counters.malformed + counters.misaddressed +
                          counters.qkey_violations + counters.send_discards}}};
}

std::string describe_objects(Session& session) {
  adapter::Adapter& adapter = *session.adapter;
  std::string lines;
  for (const verbs::Port& port : adapter.device().ports)
    lines += describe(port, adapter.device()).line();
  adapter.device().queue_pairs.for_each([&](verbs::QueuePair& qp) {
    const verbs::Custody custody(qp);
    lines += describe(qp, adapter).line();
  });
  adapter.device().shared_queues.for_each([&](verbs::SharedReceiveQueue& srq) {
    const verbs::Custody custody(srq);
    lines += Record{"shared_receive_queues",
                    {{"number", srq.number().value},
                     {"receives", srq.queue().size()},
                     {"depth", srq.queue().capacity()}}}
                 .line();
  });
  session.handles.for_each<CqHandle>([&](CqHandle& cq) {
    lines += Record{"completion_queues",
                    {{"state", cq.object().overrun() ? "overrun" : "ok"},
                     {"completions", cq.object().size()},
                     {"depth", cq.object().capacity()}}}
                 .line();
  });
  session.handles.for_each<RegionHandle>(
      [&](RegionHandle& region) { lines += describe(region.object()).line(); });
  session.handles.for_each<rdma::IdHandle>(
      [&](rdma::IdHandle& id) { lines += describe(*id.id).line(); });
  return lines;
}

}  // namespace weft::debug
