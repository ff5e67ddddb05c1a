#include "abi/sysfs/facts.hpp"

#include "abi/verbs_handles.hpp"

namespace weft::abi::sysfs {
namespace {

Facts facts_of(const verbs::Port& port, const Settings& settings,
               const inspect::Counters& counters) {
  Facts facts{.device = describe_device(port, settings),
              .port = describe_port(port, counters),
              .node_type = port.dialect.node_type};
  for (const verbs::GidEntry& entry : port.gids)
    facts.gids.push_back({verbs::to_gid(entry.gid), entry.interface});
  for (const auto& [path, value] : counters.named()) facts.counters.push_back({path, value});
  return facts;
}

}  // namespace

std::optional<Facts> current_facts() {
  Result<Facts> facts = locked([]() -> Result<Facts> {
    if (library.session != nullptr) {
      adapter::Adapter& adapter = *library.session->adapter;
      return facts_of(adapter.device().port, adapter.settings(), adapter.device().total_counters());
    }
    WEFT_TRY(settings, load_settings());
    WEFT_TRY(host, adapter::survey_host());
    return facts_of(adapter::describe_port(settings, host), settings, {});
  });
  if (!facts) return std::nullopt;
  return std::move(*facts);
}

}  // namespace weft::abi::sysfs
