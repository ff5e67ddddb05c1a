#include "verbs/transport.hpp"

#include "verbs/queue_pair.hpp"

namespace weft::verbs {

[[gnu::flatten]] int Transport::post(QueuePair& qp, const ibv_send_wr& request) noexcept try {
  if (const Status queued = qp.post_send(request, nullptr); !queued) return queued.error().value;
  transmit();
  qp.engine().agenda.run_all();
  return 0;
} catch (const std::exception&) {
  return ENOMEM;
}

}  // namespace weft::verbs
