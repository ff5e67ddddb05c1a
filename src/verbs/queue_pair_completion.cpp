// How a queue pair's requests end: in success, in an error or by a flush.
#include <array>

#include "inspect/explain.hpp"
#include "verbs/names.hpp"
#include "verbs/newer_names.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::verbs {
namespace {

constexpr auto completion_opcodes = [] {
  std::array<ibv_wc_opcode, opcode_count> table{};
  table.fill(IBV_WC_SEND);
  table[IBV_WR_RDMA_WRITE] = table[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE;
  table[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ;
  table[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP;
  table[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD;
  table[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV;
  table[IBV_WR_BIND_MW] = IBV_WC_BIND_MW;
  table[wr_atomic_write] = wc_atomic_write;
  return table;
}();

const char* name_of_event(ibv_event_type event) {
  if (event == IBV_EVENT_QP_ACCESS_ERR) return "IBV_EVENT_QP_ACCESS_ERR";
  return event == IBV_EVENT_QP_REQ_ERR ? "IBV_EVENT_QP_REQ_ERR" : "IBV_EVENT_QP_FATAL";
}

}  // namespace

void QueuePair::retire_send(ibv_wc_status status) {
  const SendRequest& request = sends_[sends_.oldest()];
  if (const std::uint32_t covers = sends_.retire(status != IBV_WC_SUCCESS); covers != 0) {
    const ibv_wc wc{.wr_id = request.id,
                    .status = status,
                    .opcode = completion_opcodes[request.opcode],
                    .byte_len = request.length,
                    .qp_num = number_.value};
    if (!send_cq_->push(wc, sends_.occupancy(), covers, false)) [[unlikely]] {
      engine_.agenda.add(on_overrun_);
    }
  }
}

bool QueuePair::run_local_request() {
  const SendRequest& request = sends_[sends_.oldest()];
  const Result<void, std::string> outcome =
      request.opcode == IBV_WR_BIND_MW ? Window::bind(request.binding, *domain_, number_)
                                       : Window::invalidate(request.immediate, *domain_, number_);
  if (outcome) {
    retire_send(IBV_WC_SUCCESS);
  } else {
    fail_send(IBV_WC_MW_BIND_ERR, outcome.error());
  }
  return static_cast<bool>(outcome);
}

void QueuePair::fail_send(ibv_wc_status status, std::string_view cause) {
  const SendRequest& request = sends_[sends_.oldest()];
  if ((request.flags & SendRequest::doomed) != 0) {
    status = static_cast<ibv_wc_status>(request.immediate);
    cause = "a fault was injected";
  }
  ++counters_.failures;
  inspect::explain("QP {:#x}: {} (wr_id {:#x}) failed with {}: {}", number_.value,
                   name_of_opcode(request.opcode), request.id, name_of(status), cause);
  retire_send(status);
  if (type_ == IBV_QPT_UD || type_ == IBV_QPT_UC) {
    attributes_.qp_state = IBV_QPS_SQE;
    flush_sends();
    transport_->on_modified(IBV_QP_STATE);
  } else {
    enter_error();
  }
}

void QueuePair::end_receive(ibv_wc_status status) {
  ibv_wc wc{.status = status, .opcode = IBV_WC_RECV};
  complete_receive(wc, false);
}

void QueuePair::spoil_receive(ibv_wc_status status, std::string_view cause) {
  inspect::explain("QP {:#x}: a receive (wr_id {:#x}) failed with {}: {}", number_.value,
                   receiver_.held().id, name_of(status), cause);
  ++counters_.failures;
  end_receive(status);
}

void QueuePair::fail_receive(ibv_wc_status status, std::string_view cause) {
  spoil_receive(status, cause);
  enter_error();
}

void QueuePair::fail(ibv_event_type event, std::string_view cause) {
  inspect::explain("QP {:#x} failed with {}: {}", number_.value, name_of_event(event), cause);
  ++counters_.failures;
  announce(event);
  enter_error();
}

void QueuePair::announce(ibv_event_type event) {
  if (type_ == IBV_QPT_XRC_RECV && !is_stand_in_) device().backend.on_target_event(number_, event);
  // An XRC target has no handle here once only other processes have it.
  if (face != nullptr || type_ != IBV_QPT_XRC_RECV) raise(event);
}

void QueuePair::enter_error() {
  if (state() == IBV_QPS_ERR) return;
  attributes_.qp_state = IBV_QPS_ERR;
  if (transport_) transport_->stop();
  flush_sends();
  flush_receives();
  if (shared_queue_) raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

void QueuePair::flush_sends() {
  while (!sends_.empty()) retire_send(IBV_WC_WR_FLUSH_ERR);
}

void QueuePair::flush_receives() {
  // An SRQ keeps its receives for the other queue pairs.
  while (has_own_receives_ ? receiver_.claim() : receiver_.holding()) {
    end_receive(IBV_WC_WR_FLUSH_ERR);
  }
}

}  // namespace weft::verbs
