#include "debug/events.hpp"

#include "cm/id.hpp"
#include "debug/attachment.hpp"
#include "verbs/names.hpp"

namespace weft::debug {
namespace {

using verbs::QueuePair;

bool goes_by_the_clock(const Fault& fault) {
  return is_event(fault.spec().kind) && !fault.spec().waits_for_occasion() && !fault.spent();
}

void move_to_error(QueuePair& qp) { (void)qp.modify({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE); }

}  // namespace

void Events::attach(adapter::Adapter& adapter) {
  if (faults_.all().empty()) return;
  adapter.device().agenda.add(fire_);
  if (std::exchange(adapter_, &adapter) == &adapter) return;
  timer_.emplace(adapter.reactor().timers(), [this] { fire_due(); });
  library.session->attachment->use_faults(faults_);
  for (verbs::Port& port : adapter.device().ports) {
    if (down_until_.contains(port.name)) adapter.cut_port(port, true);
    port.removed = is_removed(port.name);
  }
}

void Events::detach() {
  adapter_ = nullptr;
  timer_.reset();
  fire_.unlink();
  due_.clear();
}

void Events::withdraw(Fault& fault) {
  fault.withdraw();
  if (fault.spec().kind != FaultKind::port_down || fault.fired() == 0) return;
  for (verbs::Port& port : adapter_->device().ports) {
    if (fault.concerns(port)) set_port(port, false, {});
  }
}

const FaultSpec* Events::strike_completion(const QueuePair& qp, bool receive) {
  return faults_.strike([&](const Fault& fault) {
    return fault.spec().kind == FaultKind::completion && fault.spec().on_receives == receive &&
           fault.concerns(qp.port(), qp.number().value);
  });
}

void Events::on_send(QueuePair& qp, verbs::SendRequest& request) {
  if (qp.state() >= IBV_QPS_SQE || verbs::is_local(request.opcode)) return;
  if (const FaultSpec* const fault = strike_completion(qp, false))
    request.doom(static_cast<ibv_wc_status>(fault->status));
  count_operation(qp);
}

void Events::on_receive(QueuePair& qp, ibv_wc& wc) {
  if (wc.status != IBV_WC_SUCCESS) return;
  if (failed_receivers_.contains(&qp)) {
    wc.status = IBV_WC_WR_FLUSH_ERR;
  } else if (const FaultSpec* const fault = strike_completion(qp, true)) {
    wc.status = static_cast<ibv_wc_status>(fault->status);
    inspect::explain("QP {:#x}: a receive (wr_id {:#x}) failed with {}: a fault was injected",
                     qp.number().value, wc.wr_id, verbs::name_of(wc.status));
    ++qp.counters().failures;
    failed_receivers_.insert(&qp);
    move_to_error(qp);
  } else {
    count_operation(qp);
  }
}

void Events::count_operation(const QueuePair& qp) {
  for (Fault& fault : faults_.all()) {
    if (!is_event(fault.spec().kind) || !fault.concerns(qp.port(), qp.number().value) ||
        !fault.chooses())
      continue;
    due_.push_back(
        {&fault, fault.spec().waits_for_occasion() ? qp.number().value : fault.spec().qp});
    qp.engine().agenda.add(fire_);
  }
}

void Events::fire_due() {
  const Instant now = Clock::now();
  for (verbs::Port& port : adapter_->device().ports) {
    const auto outage = down_until_.find(port.name);
    if (outage != down_until_.end() && outage->second <= now) set_port(port, false, {});
  }
  for (Fault& fault : faults_.all()) {
    if (goes_by_the_clock(fault) && fault.start() <= now) due_.push_back({&fault, fault.spec().qp});
  }
  for (const auto& [fault, qp] : std::exchange(due_, {})) {
    if (!fault->spent() && happen(*fault, qp)) faults_.note_fired(*fault);
  }
  Instant next = Instant::max();
  for (const auto& [device, end] : down_until_) next = end > now ? std::min(next, end) : next;
  for (const Fault& fault : faults_.all()) {
    if (goes_by_the_clock(fault) && fault.start() > now) next = std::min(next, fault.start());
  }
  if (next != Instant::max()) timer_->start(next - now);
}

bool Events::happen(const Fault& fault, std::uint64_t qp) {
  const FaultSpec& spec = fault.spec();
  bool any = false;
  for (verbs::Port& port : adapter_->device().ports) {
    if (fault.concerns(port) && !port.removed) any |= happen_on(port, spec, qp);
  }
  if (any && spec.kind == FaultKind::device_removal) removed_.insert(spec.device);
  if (any && spec.kind != FaultKind::qp_error)
    inspect::explain("the fault '{}' has fired", spec.text);
  return any;
}

bool Events::happen_on(verbs::Port& port, const FaultSpec& fault, std::uint64_t qp) {
  if (fault.kind == FaultKind::qp_error) return fail_queue_pairs(port, fault, qp);
  if (fault.kind == FaultKind::reset) return adapter_->reset_connections(port, qp);
  if (fault.kind == FaultKind::port_down || fault.kind == FaultKind::port_up)
    return set_port(port, fault.kind == FaultKind::port_down, fault.span);
  if (fault.kind == FaultKind::address_change) {
    adapter_->device().announce(port, IBV_EVENT_GID_CHANGE);
    tell_ids(port, RDMA_CM_EVENT_ADDR_CHANGE);
  } else {
    remove_device(port);
  }
  return true;
}

bool Events::fail_queue_pairs(const verbs::Port& port, const FaultSpec& fault, std::uint64_t qp) {
  bool any = false;
  adapter_->device().queue_pairs.for_each([&](QueuePair& each) {
    if (&each.port() != &port || !each.accepts_packets() || (qp != 0 && each.number().value != qp))
      return;
    each.fail(IBV_EVENT_QP_FATAL, text("the fault '{}' has fired", fault.text));
    any = true;
  });
  return any;
}

bool Events::set_port(verbs::Port& port, bool down, Duration outage) {
  if (down == port.cut) return false;
  down_until_.erase(port.name);
  if (down) down_until_[port.name] = outage == Duration{} ? Instant::max() : Clock::now() + outage;
  adapter_->cut_port(port, down);
  if (port.has_carrier)
    adapter_->device().announce(port, down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
  return true;
}

void Events::remove_device(verbs::Port& port) {
  port.removed = true;
  adapter_->device().announce(port, IBV_EVENT_DEVICE_FATAL);
  tell_ids(port, RDMA_CM_EVENT_DEVICE_REMOVAL);
  adapter_->device().queue_pairs.for_each([&](QueuePair& qp) {
    if (&qp.port() == &port) move_to_error(qp);
  });
}

// As in Linux, a listener on a wildcard address belongs to no device, and hears nothing.
void Events::tell_ids(const verbs::Port& port, rdma_cm_event_type event) {
  adapter_->connections().for_each([&](cm::Id& id) {
    if (id.has_device() && &id.port() == &port) id.report({.type = event});
  });
}

}  // namespace weft::debug
