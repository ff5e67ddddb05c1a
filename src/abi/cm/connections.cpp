// Connecting, accepting, rejecting and disconnecting.
#include "abi/cm/handles.hpp"
#include "abi/settling.hpp"

namespace weft::abi::rdma {
namespace {

using inspect::refuse;

/// Replaces "as many as possible" by `most`, and takes the queue pair from the id if it has one.
Result<rdma_conn_param> settle_parameters(const IdHandle& id, const rdma_conn_param* given,
                                          const rdma_conn_param& most, const char* call) {
  using cm::most_retries;
  rdma_conn_param parameters = given != nullptr
                                   ? *given
                                   : rdma_conn_param{.responder_resources = RDMA_MAX_RESP_RES,
                                                     .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                                     .retry_count = most_retries,
                                                     .rnr_retry_count = most_retries};
  for (const auto depth :
       {&rdma_conn_param::responder_resources, &rdma_conn_param::initiator_depth}) {
    if (parameters.*depth == RDMA_MAX_RESP_RES) parameters.*depth = std::min(most.*depth, deepest);
    if (parameters.*depth > deepest && id.id->type() != IBV_QPT_UD) {
      return refuse(EINVAL, "{}: responder_resources and initiator_depth can be at most {}, not {}",
                    call, deepest, parameters.*depth);
    }
  }
  if (const ibv_qp* const qp = id.storage.qp) {
    WEFT_CHECK(handle_of<QpHandle>(qp));
    parameters.qp_num = qp->qp_num;
    parameters.srq = qp->srq != nullptr ? 1 : 0;
  } else if (given == nullptr) {
    return refuse(EINVAL, "{}: an id without a queue pair needs conn_param, to name one", call);
  }
  return parameters;
}

int reject_with(rdma_cm_id* id, const void* data, std::size_t length, std::uint16_t reason) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) {
    return handle.id->connection().reject(
        {static_cast<const std::byte*>(data), data == nullptr ? 0 : length}, reason);
  }));
}

}  // namespace

int connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  return start_and_complete(id, [&](IdHandle& handle) -> Status {
    WEFT_TRY(settled,
             settle_parameters(handle, parameters,
                               {.responder_resources = deepest, .initiator_depth = deepest},
                               "rdma_connect"));
    return handle.id->connect(settled);
  });
}

int establish(rdma_cm_id* id) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (id->qp != nullptr)
      return refuse(EINVAL,
                    "rdma_establish is for an id whose queue pair the program manages itself");
    return handle.id->connection().confirm();
  }));
}

int accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  bool datagram = false;
  const Status accepted = with_id(id, [&](IdHandle& handle) -> Status {
    cm::Connection& connection = handle.id->connection();
    WEFT_TRY(settled, settle_parameters(handle, parameters, connection.depths(), "rdma_accept"));
    WEFT_CHECK(connection.check_accept(settled));
    datagram = handle.id->type() == IBV_QPT_UD;
    if (!datagram) {
      WEFT_CHECK(make_ready(handle, &settled));
    } else if (id->event != nullptr) {
      WEFT_CHECK(acknowledge(std::exchange(id->event, nullptr)));
    }
    return handle.id->accept(settled);
  });
  // Nothing answers a lookup's reply.
  return minus_one_or_zero(accepted && !datagram ? complete(id) : accepted);
}

int reject(rdma_cm_id* id, const void* data, uint8_t length) {
  return reject_with(id, data, length, wire::reject_by_program);
}

int reject_ece(rdma_cm_id* id, const void* data, uint8_t length) {
  return reject_with(id, data, length, wire::reject_vendor_option);
}

int set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (id->qp != nullptr || ece == nullptr || ece->vendor_id == 0 || ece->comp_mask != 0) {
      return refuse(
          EINVAL,
          "rdma_set_local_ece needs an id without a queue pair, a vendor_id and a comp_mask of 0");
    }
    handle.id->connection().set_own_options(*ece);
    return {};
  }));
}

int get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (id->qp != nullptr || ece == nullptr)
      return refuse(EINVAL, "rdma_get_remote_ece needs an id without a queue pair, and an ibv_ece");
    *ece = handle.id->connection().peer_options();
    return {};
  }));
}

int notify(rdma_cm_id* id, ibv_event_type event) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (verbs::raw_value(event) != IBV_EVENT_COMM_EST) return fail(EINVAL);
    return handle.id->connection().assume_established();
  }));
}

int disconnect(rdma_cm_id* id) {
  const Status settled = locked([&](Lock& held) -> Status {
    WEFT_TRY(handle, handle_of<IdHandle>(id));
    const verbs::Device& device = library.session->adapter->device();
    if (const auto* const qp = device.queue_pairs.find(handle->id->connection().queue_pair()))
      settle_queue_pair(*qp, held);
    return {};
  });
  if (!settled) return minus_one_or_zero(settled);
  return start_and_complete(id, [](IdHandle& handle) {
    move_to_error(handle);
    return handle.id->connection().disconnect();
  });
}

}  // namespace weft::abi::rdma
