// Requests that have come to another process's target, and name an SRQ of ours.
#include <bit>

#include "xrc/server.hpp"

namespace weft::xrc {
namespace {

using transport::Errand;
using transport::ib::Executor;
using transport::ib::Refusal;
using wire::Operation;

bool is_sound(const Errand& errand, std::span<const std::byte> payload) {
  const wire::Run& run = errand.run;
  return run.length == payload.size() && std::has_single_bit(run.mtu) && run.mtu >= 256 &&
         run.mtu <= 4096 && !wire::is_response(run.operation) &&
         (errand.kind != Errand::Kind::fetch || run.reth.length <= transport::largest_errand);
}

Result<void, Refusal> fetch(Executor& executor, const wire::Run& run,
                            std::vector<std::byte>& into) {
  WEFT_TRY(source, executor.check_read(run));
  WEFT_TRY(memory, executor.resolve(source));
  into.resize(source.length);
  if (source.length != 0 && !gather(into.data(), memory, source.length))
    return fail(Refusal::access);
  return {};
}

Result<void, Refusal> execute(Executor& executor, const wire::Run& run, transport::Payload payload,
                              transport::Report& report) {
  if (run.operation == Operation::send || run.operation == Operation::write)
    return executor.place(run, payload);
  if (run.operation == Operation::read) return executor.check_read(run).status();
  WEFT_TRY(original, executor.run_atomic(run, payload));
  report.original = original;
  return {};
}

}  // namespace

Server::Deputy::Deputy(verbs::SharedReceiveQueue& queue, const Errand& errand)
    : queue(queue),
      qp(queue.context(),
         {.type = IBV_QPT_XRC_RECV,
          .xrc_domain = queue.xrc_domain(),
          .stands_for = errand.run.dest_qp},
         queue.device().engines.first()),
      peer{nullptr, wire::Service::xrc, errand.run.dest_qp, errand.run.source_qp, errand.run.mtu},
      executor(qp, peer) {
  qp.mirror({.qp_state = IBV_QPS_RTR, .qp_access_flags = errand.rights});
}

void Server::run(Caller& caller, const Errand& errand, std::span<const std::byte> payload) {
  const wire::Run& run = errand.run;
  if (errand.kind == Errand::Kind::abandon) return abandon(caller, run.dest_qp.value);
  if (!is_sound(errand, payload)) return on_closed(*caller.line);
  Message answer{.kind = Message::Kind::report, .target = run.dest_qp};
  transport::Report& report = answer.report = {.serial = errand.serial};
  const auto refuse = [&](Refusal refusal, std::string_view cause) {
    report.refusal = static_cast<std::uint32_t>(refusal) + 1;
    caller.line->send(answer, std::as_bytes(std::span(cause)));
  };

  const verbs::Visit visit(device_.engines.first());
  verbs::SharedReceiveQueue* const queue = device_.shared_queues.find({run.srq});
  if (queue == nullptr || queue->xrc_domain() == nullptr ||
      queue->xrc_domain()->identity()->file != errand.domain) {
    return refuse(Refusal::invalid_request,
                  text("a request names SRQ {:#x}, which is not in this XRC domain", run.srq));
  }
  // A READ's response goes out while later messages come in.
  if (std::vector<std::byte> bytes; errand.kind == Errand::Kind::fetch) {
    Deputy deputy(*queue, errand);
    const Result<void, Refusal> fetched = fetch(deputy.executor, run, bytes);
    return fetched ? caller.line->send(answer, bytes) : refuse(fetched.error(), {});
  }
  Deputy& deputy = caller.deputies.try_emplace(run.dest_qp.value, *queue, errand).first->second;
  const auto done = execute(deputy.executor, run, transport::Payload(payload.data()), report);
  if (done) {
    caller.line->send(answer);
  } else {
    const bool fatal = done.error() != Refusal::no_receive;
    report.receive_failed = fatal && deputy.executor.spoil_receive(done.error()) ? 1 : 0;
    refuse(done.error(), deputy.executor.cause());
    if (fatal) return abandon(caller, run.dest_qp.value);
  }
  if (!deputy.executor.in_message()) caller.deputies.erase(run.dest_qp.value);
}

// The receive that the message had begun to fill is flushed.
void Server::abandon(Caller& caller, std::uint32_t target) {
  const verbs::Visit visit(device_.engines.first());
  if (auto node = caller.deputies.extract(target)) node.mapped().qp.enter_error();
}

}  // namespace weft::xrc
