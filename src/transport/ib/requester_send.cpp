// The requester's way out: from the send queue to the path.
#include "base/text.hpp"
#include "transport/ib/connection.hpp"
#include "transport/ib/requester.hpp"
#include "transport/ib/short_path.hpp"
#include "verbs/atomic.hpp"
#include "verbs/newer_names.hpp"

namespace weft::transport::ib {
namespace {

using verbs::SendRequest;
using wire::Operation;
using wire::Run;

constexpr std::uint32_t deep_flight = 4;

struct Shape {
  Operation operation;
  std::uint8_t flags;
};

constexpr auto shapes = [] {
  std::array<Shape, verbs::opcode_count> table{};
  table[IBV_WR_SEND] = {Operation::send, 0};
  table[IBV_WR_SEND_WITH_IMM] = {Operation::send, Run::with_immediate};
  table[IBV_WR_SEND_WITH_INV] = {Operation::send, Run::with_invalidate};
  table[IBV_WR_RDMA_WRITE] = {Operation::write, 0};
  table[IBV_WR_RDMA_WRITE_WITH_IMM] = {Operation::write, Run::with_immediate};
  table[IBV_WR_RDMA_READ] = {Operation::read, 0};
  table[IBV_WR_ATOMIC_CMP_AND_SWP] = {Operation::compare_swap, 0};
  table[IBV_WR_ATOMIC_FETCH_AND_ADD] = {Operation::fetch_add, 0};
  table[verbs::wr_atomic_write] = {Operation::atomic_write, 0};
  return table;
}();

}  // namespace

void Requester::transmit() {
  if (!waiting_for_receiver_ && !retry_.linked()) send_what_may_go();
  if (congestion_ && !retry_.linked()) congestion_->end_turn();
}

inline void Requester::send_what_may_go() {
  burst_ = 0;
  for (Step step = Step::more; step == Step::more && next_ != queue_.end();) {
    if (burst_ >= burst_bytes) [[unlikely]] {
      return peer_.path->yield(false, retry_);
    }
    // Whatever follows a message that is likely to be turned away again would be sent in vain.
    if (rnr_streak_ > 1 && next_ != queue_.oldest()) [[unlikely]] {
      return;
    }
    SendRequest& request = queue_[next_];
    if (peer_.lane() != nullptr && qp_.state() == IBV_QPS_RTS) {
      const ShortPath::Outcome outcome =
          ShortPath::send_next(static_cast<Connection&>(*qp_.transport()));
      if (outcome == ShortPath::Outcome::must_wait) return;
      if (outcome == ShortPath::Outcome::sent) {
        burst_ += request.length;
        continue;
      }
    }
    if (const std::optional<Step> instead = next_ == numbered_ ? begin(request) : std::nullopt) {
      step = *instead;
    } else {
      step = needs_answer(request) ? send_question(request) : send_data(request);
    }
  }
}

// Gives the request its PSNs, unless it has to wait, or needs no packets, or fails.
std::optional<Requester::Step> Requester::begin(SendRequest& request) {
  const bool drained = next_ == queue_.oldest();
  if (qp_.state() != IBV_QPS_RTS && leased_bytes_ == 0) return Step::wait;
  if (request.has(IBV_SEND_FENCE) && !questions_.empty()) return Step::wait;
  if (unassigned_ - unacknowledged_ >= most_packets_before_a_request) return Step::wait;

  if (verbs::is_local(request.opcode)) [[unlikely]] {
    if (!drained || !qp_.run_local_request()) return Step::wait;
    numbered_ = ++next_;
    return Step::more;
  }
  if (request.length > wire::largest_message) [[unlikely]] {
    return fail_in_turn(IBV_WC_LOC_LEN_ERR, "the message is above the limit of 1 GiB");
  }
  if (request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_RDMA_READ) {
    const bool may_lease = answered_once_ && peer_.direct() != nullptr;
    if (drained && may_lease && request.length != 0) {
      if (const std::optional<Step> step = try_lease(request)) return step;
    } else if (request.length > bulk_bytes && may_lease &&
               peer_.direct()->chooses_to_wait_for_lease(leased_access(request, 0))) {
      return Step::wait;
    }
  } else if (needs_answer(request) && request.length != verbs::atomic_size) {
    return fail_in_turn(IBV_WC_LOC_LEN_ERR,
                        text("an atomic takes 8 bytes, and its list has {}", request.length));
  }
  request.first_psn = unassigned_;
  request.packets = peer_.packets_for(request.length);
  unassigned_ = unassigned_ + request.packets;
  ++numbered_;
  return std::nullopt;
}

LeasedAccess Requester::leased_access(const SendRequest& request, std::uint32_t done) const {
  const bool reading = request.opcode == IBV_WR_RDMA_READ;
  return {peer_.qp,
          qp_.number(),
          request.remote_key,
          reading ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE,
          request.remote_address + done,
          request.length - done};
}

// Whatever goes wrong here, the request starts again by packets, which report it properly.
std::optional<Requester::Step> Requester::try_lease(const SendRequest& request) {
  const std::uint32_t done = std::exchange(leased_bytes_, 0);
  const LeasedAccess access = leased_access(request, done);
  if (done == 0 && !peer_.direct()->chooses_lease(access)) return std::nullopt;
  const std::uint32_t length =
      access.length <= burst_bytes ? access.length : burst_bytes - access.address % word_size;
  Segments whole;
  Segments local;
  if ((length != access.length && !qp_.resolve(request, done, access.length, whole)) ||
      !qp_.resolve(request, done, length, local) || !peer_.direct()->use_lease(access, local)) {
    return std::nullopt;
  }
  burst_ += length;
  inspect::Counters& counters = qp_.counters();
  if (request.opcode == IBV_WR_RDMA_READ) {
    counters.count_received(length, peer_.packets_for(length));
  } else {
    counters.count_sent(length, peer_.packets_for(length));
  }
  if (length == access.length) {
    numbered_ = ++next_;
    qp_.complete_send();
    qp_.check_drained();
  } else {
    leased_bytes_ = done + length;
  }
  return Step::more;
}

inline Run Requester::run_for(const SendRequest& request) const {
  const Shape shape = shapes[request.opcode];
  Run run = peer_.run(shape.operation, sending_);
  run.flags = shape.flags | Run::last | (peer_.reliable() ? Run::ack_request : 0);
  run.immediate = request.immediate;
  run.srq = request.srq;
  run.reth = {request.remote_address, request.remote_key, request.length};
  return run;
}

Requester::Step Requester::send_data(const SendRequest& request) {
  const std::uint32_t offset = offset_of(sending_, request);
  Run run = run_for(request);
  run.length = request.length - offset;
  if (offset == 0) run.flags |= Run::first;
  if (request.has(IBV_SEND_SOLICITED) && request.opcode != IBV_WR_RDMA_WRITE) {
    run.flags |= Run::solicited;
  }
  Segments payload;
  if (const auto resolved = qp_.resolve(request, offset, run.length, payload); !resolved) {
    return fail_in_turn(IBV_WC_LOC_PROT_ERR, qp_.device().keys.describe(resolved.error()));
  }
  if (congestion_) {
    const std::uint32_t packets = congestion_->admit(run.packets(), requests_behind());
    if (packets == 0) return Step::wait;
    run.shorten_to(std::min(run.length, packets * peer_.mtu));
    run.flags |= Run::ack_request | (in_flight() >= deep_flight ? Run::deep_in_flight : 0);
  }
  const Sent sent = peer_.path->send(run, payload, retry_);
  if (sent.outcome == Sent::blocked) return Step::wait;
  if (sent.outcome == Sent::fault) return fail_in_turn(IBV_WC_LOC_PROT_ERR, unmapped_page);
  const std::uint32_t packets = peer_.packets_for(sent.length);
  if (congestion_) congestion_->on_sent(sending_ + packets, packets, sent.length == run.length);
  qp_.counters().count_sent(sent.length, packets);
  burst_ += sent.length;
  advance(request, packets);
  return Step::more;
}

Requester::Step Requester::send_question(const SendRequest& request) {
  if (questions_.size() >= read_depth()) return Step::wait;
  const std::uint32_t offset = offset_of(sending_, request);
  // As on an adapter, the list of a READ or atomic is looked at only when the answer comes.
  Segments memory;
  if (!verbs::fetches(request.opcode)) {
    if (const auto resolved = qp_.resolve(request, 0, request.length, memory); !resolved)
      return fail_in_turn(IBV_WC_LOC_PROT_ERR, qp_.device().keys.describe(resolved.error()));
  }
  Run run = run_for(request);
  run.flags |= Run::first;
  run.reth.address += offset;
  run.reth.length -= offset;
  if (congestion_) {
    const std::uint32_t piece = congestion_->admit_question(
        sending_, peer_.packets_for(run.reth.length), requests_behind());
    if (piece == 0) return Step::wait;
    run.reth.length = std::min(run.reth.length, piece * peer_.mtu);
    if (in_flight() >= deep_flight && request.length <= peer_.mtu) run.flags |= Run::deep_in_flight;
  }
  if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    run.operand = request.atomic.swap;
    run.compare = request.atomic.compare_add;
  } else if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    run.operand = request.atomic.compare_add;
  } else if (request.opcode == verbs::wr_atomic_write) {
    run.length = verbs::atomic_size;
  }
  const Sent sent = peer_.path->send(run, memory, retry_);
  if (sent.outcome == Sent::blocked) return Step::wait;
  if (sent.outcome == Sent::fault) return fail_in_turn(IBV_WC_LOC_PROT_ERR, unmapped_page);
  const std::uint32_t packets = peer_.packets_for(run.reth.length);
  questions_.push_back(sending_ + packets);
  if (congestion_) congestion_->on_asked(sending_ + packets, packets);
  qp_.counters().count_sent(run.length, 1);
  advance(request, packets);
  return Step::more;
}

void Requester::advance(const SendRequest& request, std::uint32_t packets) {
  sending_ = sending_ + packets;
  if (sending_ - sent_ > 0) sent_ = sending_;
  if (sending_ == request.first_psn + request.packets) ++next_;
  if (!peer_.reliable()) {
    acknowledge_before(sending_);
  } else if (!timer_.running()) [[unlikely]] {
    start_ack_timer();
  }
}

// Completions keep their order, so a request fails only once those before it have ended.
Requester::Step Requester::fail_in_turn(ibv_wc_status status, std::string_view cause) {
  if (next_ == queue_.oldest()) fail(status, cause);
  return Step::wait;
}

}  // namespace weft::transport::ib
