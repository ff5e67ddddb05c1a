// On XRC each request names an SRQ, which may be another process's.
#include "transport/ib/executor.hpp"

namespace weft::transport::ib {

Result<void, Refusal> Executor::select_xrc_queue(const wire::Run& run) {
  verbs::SharedReceiveQueue* const queue = qp_.device().shared_queues.find({run.srq});
  if (queue == nullptr || queue->xrc_domain() == nullptr ||
      queue->xrc_domain()->identity().get() != qp_.xrc_domain()) {
    return refuse(Refusal::invalid_request,
                  "a request names SRQ {:#x}, which is not in this XRC domain", run.srq);
  }
  if (qp_.receiver().shared() != queue) {
    if (in_message_ || qp_.receiver().holding())
      return refuse(Refusal::invalid_request, "a message changed its SRQ half way");
    qp_.receiver().draw_from(*queue);
  }
  domain_ = queue->domain().protection();
  return {};
}

bool Executor::is_foreign(const wire::Run& run) const {
  return peer_.service == wire::Service::xrc && qp_.xrc_domain()->file && run.srq != 0 &&
         wire::Qpn{run.srq}.slot() != qp_.device().slot;
}

void Executor::take_as_executed(const Report& report, std::string_view cause,
                                const std::function<void()>& replay) {
  if (report.refusal != 0) cause_ = cause;
  receive_failed_elsewhere_ = report.receive_failed != 0;
  report_ = &report;
  const std::unique_ptr<const Report*, void (*)(const Report**)> reset_on_any_exit(
      &report_, [](const Report** pointer) { *pointer = nullptr; });
  replay();
}

Result<void, Refusal> Executor::reported_outcome() const {
  if (report_->refusal == 0) return {};
  const auto refusal = static_cast<Refusal>(report_->refusal - 1);
  const bool possible = refusal >= Refusal::no_receive && refusal <= Refusal::receive_unusable;
  return fail(possible ? refusal : Refusal::invalid_request);
}

}  // namespace weft::transport::ib
