// The calls of libibverbs and librdmacm that faults and findings can name.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weft {

struct CallInfo {
  enum Role : std::uint8_t {
    creates,  // makes or claims something, so `weft sweep` fails it
    uses,
    drains,  // a teardown needs it, so it still works once the device is removed
    destroys,
  };
  std::string_view name;
  Role role;
  bool can_fail = true;
};

inline constexpr auto call_table = [] {
  using enum CallInfo::Role;
  return std::to_array<CallInfo>({{"ibv_get_device_list", creates},
                                  {"ibv_open_device", creates},
                                  {"ibv_close_device", destroys},
                                  {"ibv_query_device", uses},
                                  {"ibv_query_port", uses},
                                  {"ibv_query_gid", uses},
                                  {"ibv_query_gid_table", uses},
                                  {"ibv_query_pkey", uses},
                                  {"ibv_get_pkey_index", uses},
                                  {"ibv_query_rt_values", uses},
                                  {"ibv_get_async_event", drains},
                                  {"ibv_alloc_pd", creates},
                                  {"ibv_alloc_parent_domain", creates},
                                  {"ibv_dealloc_pd", destroys},
                                  {"ibv_alloc_td", creates},
                                  {"ibv_dealloc_td", destroys},
                                  {"ibv_open_xrcd", creates},
                                  {"ibv_close_xrcd", destroys},
                                  {"ibv_create_ah", creates},
                                  {"ibv_create_ah_from_wc", creates},
                                  {"ibv_init_ah_from_wc", uses},
                                  {"ibv_destroy_ah", destroys},
                                  {"ibv_reg_mr", creates},
                                  {"ibv_alloc_buf", creates},
                                  {"ibv_reg_dm_mr", creates},
                                  {"ibv_alloc_null_mr", creates},
                                  {"ibv_rereg_mr", uses},
                                  {"ibv_advise_mr", uses},
                                  {"ibv_dereg_mr", destroys},
                                  {"ibv_alloc_mw", creates},
                                  {"ibv_bind_mw", drains},
                                  {"ibv_dealloc_mw", destroys},
                                  {"ibv_alloc_dm", creates},
                                  {"ibv_memcpy_to_dm", uses},
                                  {"ibv_memcpy_from_dm", uses},
                                  {"ibv_free_dm", destroys},
                                  {"ibv_create_comp_channel", creates},
                                  {"ibv_destroy_comp_channel", destroys},
                                  {"ibv_create_cq", creates},
                                  {"ibv_resize_cq", uses},
                                  {"ibv_req_notify_cq", drains},
                                  {"ibv_get_cq_event", drains},
                                  {"ibv_ack_cq_events", drains, false},
                                  {"ibv_poll_cq", drains},
                                  {"ibv_start_poll", drains},
                                  {"ibv_next_poll", drains},
                                  {"ibv_destroy_cq", destroys},
                                  {"ibv_create_srq", creates},
                                  {"ibv_modify_srq", uses},
                                  {"ibv_query_srq", uses},
                                  {"ibv_get_srq_num", uses},
                                  {"ibv_post_srq_recv", drains},
                                  {"ibv_destroy_srq", destroys},
                                  {"ibv_create_qp", creates},
                                  {"ibv_open_qp", creates},
                                  {"ibv_qp_to_qp_ex", drains, false},
                                  {"ibv_modify_qp", drains},
                                  {"ibv_query_qp", drains},
                                  {"ibv_post_send", drains},
                                  {"ibv_wr_complete", drains},
                                  {"ibv_post_recv", drains},
                                  {"ibv_attach_mcast", creates},
                                  {"ibv_detach_mcast", drains},
                                  {"ibv_destroy_qp", destroys},
                                  {"rdma_create_event_channel", creates},
                                  {"rdma_destroy_event_channel", destroys, false},
                                  {"rdma_get_cm_event", drains},
                                  {"rdma_ack_cm_event", destroys},
                                  {"rdma_get_devices", creates},
                                  {"rdma_getaddrinfo", creates},
                                  {"rdma_create_id", creates},
                                  {"rdma_create_ep", creates},
                                  {"rdma_get_request", creates},
                                  {"rdma_migrate_id", drains},
                                  {"rdma_set_option", uses},
                                  {"rdma_bind_addr", creates},
                                  {"rdma_listen", creates},
                                  {"rdma_resolve_addr", creates},
                                  {"rdma_resolve_route", creates},
                                  {"rdma_connect", creates},
                                  {"rdma_accept", creates},
                                  {"rdma_establish", uses},
                                  {"rdma_notify", uses},
                                  {"rdma_reject", drains},
                                  {"rdma_reject_ece", drains},
                                  {"rdma_disconnect", drains},
                                  {"rdma_init_qp_attr", uses},
                                  {"rdma_create_qp", creates},
                                  {"rdma_destroy_qp", destroys, false},
                                  {"rdma_create_srq", creates},
                                  {"rdma_destroy_srq", destroys, false},
                                  {"rdma_join_multicast", creates},
                                  {"rdma_leave_multicast", drains},
                                  {"rdma_destroy_id", destroys},
                                  {"rdma_destroy_ep", destroys, false}});
}();

/// The place in the table, or its size. A variant counts as the plain call, because the headers'
/// inline functions choose between the two behind the program's back.
constexpr std::size_t find_call(std::string_view name) {
  for (const std::string_view variant : {"", "_ex", "_iova", "_iova2", "_type"}) {
    if (!name.ends_with(variant)) continue;
    const std::string_view plain = name.substr(0, name.size() - variant.size());
    for (std::size_t index = 0; index < call_table.size(); ++index) {
      if (call_table[index].name == plain) return index;
    }
  }
  return call_table.size();
}

/// A name that is not in the table does not compile.
class Call {
 public:
  consteval Call(const char* name) : info_(&call_table.at(find_call(name))) {}
  constexpr explicit Call(const CallInfo& info) : info_(&info) {}

  constexpr const CallInfo* operator->() const { return info_; }
  friend constexpr bool operator==(Call, Call) = default;

 private:
  const CallInfo* info_;
};

}  // namespace weft
