#include "verbs/domains.hpp"

#include "verbs/device.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::verbs {

void Domain::admit_windows() {
  if (protection_) return protection_->admit_windows();
  if (std::exchange(has_windows_, true)) return;
  Engines& engines = device().engines;
  device().queue_pairs.for_each([&](QueuePair& qp) {
    if (qp.protection() == this) engines.merge(engines.first(), qp.engine());
  });
}

}  // namespace weft::verbs
