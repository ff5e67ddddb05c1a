#include "abi/sysfs/facts.hpp"

#include "abi/verbs_handles.hpp"

namespace weft::abi::sysfs {
namespace {

Facts facts_of(const verbs::Port& port, const Settings& settings,
               const inspect::Counters& counters) {
  Facts facts{.name = port.name,
              .index = port.index,
              .interface = port.infiniband ? "" : port.interface,
              .device = describe_device(port, settings),
              .port = describe_port(port, counters),
              .node_type = port.dialect.node_type};
  for (const verbs::GidEntry& entry : port.gids)
    facts.gids.push_back({verbs::to_gid(entry.gid), entry.interface});
  for (const auto& [path, value] : counters.named()) facts.counters.push_back({path, value});
  return facts;
}

}  // namespace

std::optional<std::vector<Facts>> current_facts() {
  Result<std::vector<Facts>> facts = locked([]() -> Result<std::vector<Facts>> {
    std::vector<Facts> all;
    if (library.session != nullptr) {
      adapter::Adapter& adapter = *library.session->adapter;
      adapter.catch_up_with_host();
      for (const verbs::Port& port : adapter.device().ports)
        all.push_back(facts_of(port, adapter.settings(), adapter.device().counters_of(port)));
    } else {
      WEFT_TRY(settings, load_settings());
      WEFT_TRY(host, adapter::survey_host(settings));
      WEFT_TRY(ports, adapter::make_ports(settings, host));
      for (const verbs::Port& port : ports) all.push_back(facts_of(port, settings, {}));
    }
    std::erase_if(all, [](const Facts& each) { return debug::device_removed(each.name); });
    return all;
  });
  if (!facts) return std::nullopt;
  return std::move(*facts);
}

}  // namespace weft::abi::sysfs
