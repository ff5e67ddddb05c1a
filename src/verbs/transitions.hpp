// The rules of ibv_modify_qp.
#pragma once

#include "verbs/port.hpp"

namespace weft::verbs {

/// Checks a change against the state table and the limits, and gives the attributes that the
/// queue pair would then have.
Result<ibv_qp_attr> plan_transition(ibv_qp_type type, wire::Qpn number, const ibv_qp_attr& current,
                                    const ibv_qp_attr& wanted, int mask, const Port& port);

}  // namespace weft::verbs
