// Reuses addresses under UCX, between two workers of one process.
#include <ucp/api/ucp.h>

#include <array>

#include "reuse.hpp"

using reuse::require;

int main() {
  const ucp_params_t features{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  ucp_context_h context = nullptr;
  require(ucp_init(&features, nullptr, &context) == UCS_OK, "ucp_init");
  std::array<ucp_worker_h, 2> workers{};
  for (ucp_worker_h& worker : workers) {
    const ucp_worker_params_t defaults{};
    require(ucp_worker_create(context, &defaults, &worker) == UCS_OK, "ucp_worker_create");
  }
  ucp_address_t* address = nullptr;
  std::size_t length = 0;
  require(ucp_worker_get_address(workers[1], &address, &length) == UCS_OK, "the address");
  const ucp_ep_params_t peer{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
  ucp_ep_h endpoint = nullptr;
  require(ucp_ep_create(workers[0], &peer, &endpoint) == UCS_OK, "ucp_ep_create");

  const auto finish = [&](ucs_status_ptr_t request) {
    require(!UCS_PTR_IS_ERR(request), "posting");
    if (request == nullptr) return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
      for (ucp_worker_h worker : workers) ucp_worker_progress(worker);
    }
    require(ucp_request_check_status(request) == UCS_OK, "a request");
    ucp_request_free(request);
  };
  const ucp_request_param_t plain{};
  reuse::try_each_way([&](char* from, char* to) {
    ucs_status_ptr_t receive = ucp_tag_recv_nbx(workers[1], to, reuse::size, 0, 0, &plain);
    finish(ucp_tag_send_nbx(endpoint, from, reuse::size, 0, &plain));
    finish(receive);
  });

  finish(ucp_ep_close_nbx(endpoint, &plain));
  ucp_worker_release_address(workers[1], address);
  for (ucp_worker_h worker : workers) ucp_worker_destroy(worker);
  ucp_cleanup(context);
}
