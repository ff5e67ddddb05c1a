#include "transport/ib/executor.hpp"

#include "verbs/atomic.hpp"

namespace weft::transport::ib {
namespace {

using verbs::Grant;
using verbs::KeyTable;
using wire::Operation;
using wire::Run;

const char* request_for(std::uint32_t right) {
  if (right == IBV_ACCESS_REMOTE_READ) return "a READ";
  return right == IBV_ACCESS_REMOTE_WRITE ? "a WRITE" : "an atomic";
}

std::uint64_t apply(const Run& run, std::uint64_t original) {
  if (run.operation == Operation::fetch_add) return original + run.operand;
  return run.operation == Operation::atomic_write || original == run.compare ? run.operand
                                                                             : original;
}

}  // namespace

Result<void, Refusal> Executor::place(const Run& run, Payload payload) {
  WEFT_CHECK(check_shape(run));
  const bool first = run.has(Run::first);
  const std::uint32_t offset = first ? 0 : offset_;
  if (peer_.service == wire::Service::xrc) [[unlikely]] {
    WEFT_CHECK(report_ != nullptr ? reported_outcome() : select_xrc_queue(run));
    srq_ = run.srq;
    if (report_ != nullptr) {
      in_message_ = !run.has(Run::last);
      operation_ = run.operation;
      return {};
    }
  }
  if (run.operation == Operation::send) {
    WEFT_CHECK(place_send(run, payload, offset));
  } else {
    if (first) target_ = run.reth;
    WEFT_CHECK(place_write(run, payload, offset));
  }
  in_message_ = !run.has(Run::last);
  operation_ = run.operation;
  offset_ = offset + run.length;
  qp_.counters().note_traffic();
  return {};
}

Result<void, Refusal> Executor::check_shape(const Run& run) {
  const bool first = run.has(Run::first);
  if (first == in_message_ || (!first && run.operation != operation_)) [[unlikely]] {
    if (peer_.reliable()) {
      return refuse(Refusal::invalid_request, "a packet's opcode does not follow the one before");
    }
    if (!first) return fail(Refusal::out_of_order_tail);
    seam_.forget();
  }
  if (!first && peer_.service == wire::Service::xrc && run.srq != srq_) [[unlikely]] {
    return refuse(Refusal::invalid_request, "a message changed its SRQ half way");
  }
  const bool whole_packets =
      run.mtu == peer_.mtu && (run.length & (run.mtu - 1)) == 0 && run.length != 0;
  const bool fits = run.length <= std::min(run.mtu, peer_.mtu) || run.mtu == peer_.mtu;
  if (run.has(Run::last) ? !fits : !whole_packets) [[unlikely]] {
    return refuse(Refusal::invalid_request,
                  "a packet has {} bytes, and path_mtu is {}; both ends must set the same",
                  std::min(run.length, run.mtu), peer_.mtu);
  }
  return {};
}

Result<void, Refusal> Executor::place_send(const Run& run, Payload payload, std::uint32_t offset) {
  verbs::Receiver& receiver = qp_.receiver();
  if (!receiver.claim()) return fail(Refusal::no_receive);
  const std::uint32_t room = receiver.held().length;
  if (run.length > room - offset) [[unlikely]] {
    return refuse(Refusal::receive_too_short, "it holds {} bytes, and the message has {}{}", room,
                  offset + run.length, run.has(Run::last) ? "" : " or more");
  }
  Segments memory;
  if (const auto resolved = receiver.resolve(keys_, offset, run.length, memory); !resolved) {
    return refuse(Refusal::receive_unusable, "{}", keys_.describe(resolved.error()));
  }
  switch (seam_.place(payload, memory, !run.has(Run::last))) {
    case Placed::withdrawn:
      return fail(Refusal::out_of_reach);
    case Placed::fault:
      return refuse(Refusal::receive_unusable,
                    "a page of its memory, or of the sender's, is not mapped");
    case Placed::done:
      break;
  }
  if (!run.has(Run::last)) return {};
  return complete(run, IBV_WC_RECV, offset + run.length);
}

Result<void, Refusal> Executor::place_write(const Run& run, Payload payload, std::uint32_t offset) {
  const std::uint32_t left = target_.length - offset;
  if (run.has(Run::last) ? run.length != left : run.length >= left) [[unlikely]] {
    return refuse(Refusal::invalid_request, "a WRITE's packets do not add up to its {} bytes",
                  target_.length);
  }
  // The whole range is checked each time, so a WRITE that overruns places nothing.
  const Result<const Grant*, Refusal> checked = check_target(target_, IBV_ACCESS_REMOTE_WRITE);
  const bool notifies = run.has(Run::with_immediate);
  if (!checked) [[unlikely]] {
    // A WRITE is refused at its first packet, and only its last tells of the immediate data.
    const bool takes_receive = notifies && target_.length <= peer_.mtu && peer_.reliable();
    if (takes_receive && checked.error() == Refusal::access) qp_.receiver().claim();
    return fail(checked.error());
  }
  const Grant* const grant = *checked;
  if (notifies && !qp_.receiver().claim()) return fail(Refusal::no_receive);
  if (grant != nullptr) {
    const Segments memory(KeyTable::segment_of(*grant, target_.address + offset, run.length));
    switch (seam_.place(payload, memory, !run.has(Run::last))) {
      case Placed::withdrawn:
        return fail(Refusal::out_of_reach);
      case Placed::fault:
        return refuse(Refusal::access,
                      "a WRITE at {:#x} with rkey {:#x} met a page that is not mapped",
                      target_.address, target_.key);
      case Placed::done:
        break;
    }
    if (!notifies && offset == 0) offer_lease(*grant);
  }
  if (notifies) return complete(run, IBV_WC_RECV_RDMA_WITH_IMM, target_.length);
  if (run.has(Run::last)) ++qp_.counters().writes_landed;
  return {};
}

Result<void, Refusal> Executor::complete(const Run& run, ibv_wc_opcode opcode,
                                         std::uint32_t length) {
  ibv_wc wc{.opcode = opcode, .byte_len = length, .src_qp = peer_.qp.value};
  if (run.has(Run::with_immediate)) {
    wc.imm_data = run.immediate;
    wc.wc_flags = IBV_WC_WITH_IMM;
  } else if (run.has(Run::with_invalidate)) {
    if (const auto done = verbs::Window::invalidate(run.immediate, *domain_, qp_.number()); !done) {
      return refuse(Refusal::invalid_request, "a SEND asked for an invalidation, but {}",
                    done.error());
    }
    wc.invalidated_rkey = run.immediate;
    wc.wc_flags = IBV_WC_WITH_INV;
  }
  qp_.complete_receive(wc, run.has(Run::solicited));
  return {};
}

// Null for an empty target, whose key is not looked at.
Result<const Grant*, Refusal> Executor::check_target(const wire::Reth& target,
                                                     std::uint32_t right) {
  if ((qp_.attributes().qp_access_flags & right) == 0) [[unlikely]] {
    return refuse(Refusal::invalid_request, "{} arrived, and qp_access_flags lacks {}",
                  request_for(right), verbs::describe_rights(right));
  }
  if (target.length == 0) return nullptr;
  if (target.length > wire::largest_message) [[unlikely]] {
    return refuse(Refusal::invalid_request, "{} of {} bytes is above the limit of 1 GiB",
                  request_for(right), target.length);
  }
  const verbs::Access want{target.key, right, target.address, target.length, domain_, qp_.number()};
  const Result<const Grant*, verbs::Fault> grant = keys_.check(want);
  if (!grant) [[unlikely]] {
    return refuse(Refusal::access, "{} from QP {:#x} was refused: {}", request_for(right),
                  peer_.qp.value, keys_.describe(want));
  }
  return *grant;
}

void Executor::offer_lease(const Grant& grant) {
  if (peer_.service != wire::Service::rc || peer_.direct() == nullptr ||
      !peers_can_reach(grant.backing))
    return;
  const ibv_qp_attr& attributes = qp_.attributes();
  const std::uint32_t rights =
      IBV_ACCESS_REMOTE_WRITE | (attributes.max_dest_rd_atomic != 0 ? IBV_ACCESS_REMOTE_READ : 0);
  peer_.direct()->offer({qp_.number(), peer_.qp, grant.key,
                         rights & grant.rights & attributes.qp_access_flags, grant.start,
                         grant.length, grant.memory});
}

Result<void, Refusal> Executor::check_depth(std::uint32_t outstanding) {
  if (in_message_) {
    return refuse(Refusal::invalid_request, "a READ or atomic arrived in the middle of a message");
  }
  const std::uint32_t depth = qp_.attributes().max_dest_rd_atomic;
  if (outstanding < depth) return {};
  return refuse(Refusal::invalid_request,
                "the peer has {} READs or atomics outstanding, and max_dest_rd_atomic is {}",
                outstanding + 1, depth);
}

Result<ReadSource, Refusal> Executor::check_read(const Run& run) {
  if (is_foreign(run)) [[unlikely]] {
    // A repeated one has no report. It is checked when it is fetched.
    if (report_ != nullptr) WEFT_CHECK(reported_outcome());
    if (run.reth.length > wire::largest_message) return fail(Refusal::invalid_request);
    return ReadSource{run.reth.address, run.reth.length, run.reth.key, nullptr, run.srq};
  }
  if (peer_.service == wire::Service::xrc && !in_message_) WEFT_CHECK(select_xrc_queue(run));
  WEFT_TRY(grant, check_target(run.reth, IBV_ACCESS_REMOTE_READ));
  if (grant != nullptr) offer_lease(*grant);
  qp_.counters().note_traffic();
  return ReadSource{run.reth.address, run.reth.length, run.reth.key, domain_};
}

verbs::Access Executor::access_to(const ReadSource& source) const {
  return {source.key,    IBV_ACCESS_REMOTE_READ, source.address,
          source.length, source.domain,          qp_.number()};
}

Result<Segments, Refusal> Executor::resolve(const ReadSource& source) const {
  if (source.length == 0) return Segments{};
  const Result<const Grant*, verbs::Fault> grant = keys_.check(access_to(source));
  if (!grant) return fail(Refusal::access);
  return Segments(KeyTable::segment_of(**grant, source.address, source.length));
}

void Executor::blame(const ReadSource& source) {
  cause_ = text("a READ from QP {:#x} was cut short: {}", peer_.qp.value,
                source.srq != 0 ? "its key or its SRQ's process has gone"
                                : keys_.describe(access_to(source)));
}

bool Executor::spoil_receive(Refusal refusal) {
  if (receive_failed_elsewhere_) return true;
  if (!qp_.receiver().holding() || (refusal == Refusal::access && in_message_)) return false;
  qp_.spoil_receive(refusal == Refusal::receive_too_short  ? IBV_WC_LOC_LEN_ERR
                    : refusal == Refusal::receive_unusable ? IBV_WC_LOC_PROT_ERR
                    : refusal == Refusal::access           ? IBV_WC_LOC_ACCESS_ERR
                                                           : IBV_WC_REM_INV_REQ_ERR,
                    cause_);
  return true;
}

Result<std::uint64_t, Refusal> Executor::run_atomic(const Run& request, Payload payload) {
  if (report_ != nullptr) [[unlikely]] {
    WEFT_CHECK(reported_outcome());
    return report_->original;
  }
  Run run = request;
  const bool store = run.operation == Operation::atomic_write;
  if (peer_.service == wire::Service::xrc) WEFT_CHECK(select_xrc_queue(run));
  if (run.reth.address % verbs::atomic_size != 0) {
    return refuse(Refusal::invalid_request, "an atomic at {:#x} is not aligned to 8 bytes",
                  run.reth.address);
  }
  if (store &&
      (run.length != verbs::atomic_size ||
       payload.place(Segments(plain_segment(&run.operand, verbs::atomic_size))) != Placed::done)) {
    return refuse(Refusal::invalid_request, "an atomic write has {} bytes, not 8", run.length);
  }
  run.reth.length = verbs::atomic_size;
  WEFT_TRY(grant,
           check_target(run.reth, store ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC));
  const Segment word = KeyTable::segment_of(*grant, run.reth.address, verbs::atomic_size);
  qp_.counters().note_traffic();

  const auto change = [&](std::uint64_t original) { return apply(run, original); };
  if (const auto original = verbs::update_word(word, qp_.device().locks, change)) return *original;
  return refuse(Refusal::access, "an atomic at {:#x} with rkey {:#x} met a page that is not mapped",
                run.reth.address, run.reth.key);
}

}  // namespace weft::transport::ib
