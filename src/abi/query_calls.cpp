// What the device and its port say about themselves.
#include <endian.h>

#include <cstring>

#include "abi/verbs_handles.hpp"

#undef ibv_query_port

namespace weft::abi {
namespace {

using inspect::refuse;
namespace limits = verbs::limits;

// "WFT" with the bit that marks a locally administered identifier.
constexpr std::uint32_t vendor_id = 0x56'46'54;

/// Callers pass the size of their own structure, which may be older or newer than ours.
template <class T>
void copy_out(void* into, std::size_t size, const T& value) {
  std::memset(into, 0, size);
  std::memcpy(into, &value, std::min(size, sizeof value));
}

// Programs walk ports and tables until a query fails, so these failures are not explained.
Result<const verbs::Port*> port_of(ibv_context* context, std::uint32_t port) {
  WEFT_TRY(handle, handle_of<ContextHandle>(context));
  if (port != verbs::port_number) return fail(EINVAL);
  return &handle->context.port();
}

Result<ibv_gid_entry> gid_entry(ibv_context* context, std::uint32_t port, std::uint32_t index) {
  WEFT_TRY(found, port_of(context, port));
  if (index >= limits::gids) return fail(EINVAL);
  const verbs::GidEntry& entry = found->gids[index];
  if (!entry.used()) return fail(ENODATA);
  return ibv_gid_entry{verbs::to_gid(entry.gid), index, port,
                       found->is_roce() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB,
                       entry.interface_index};
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* into, size_t size) {
  return errno_or_zero(locked("ibv_query_device", [&]() -> Status {
    WEFT_TRY(handle, handle_of<ContextHandle>(context));
    if (input != nullptr && input->comp_mask != 0) return fail(EINVAL);
    constexpr std::uint32_t datagram =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
    constexpr std::uint32_t connected = datagram | IBV_ODP_SUPPORT_WRITE;
    constexpr std::uint32_t reliable = connected | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
    constexpr std::uint64_t kilohertz_of_nanoseconds = 1'000'000;
    const verbs::Port& port = handle->context.port();
    const auto if_there_is = [&](ibv_qp_type type, std::uint32_t caps) {
      return port.dialect.has(type) ? caps : 0;
    };
    const ibv_device_attr basic = describe_device(port, library.session->adapter->settings());
    copy_out(into, size,
             ibv_device_attr_ex{
                 .orig_attr = basic,
                 .odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                              {reliable, if_there_is(IBV_QPT_UC, connected),
                               if_there_is(IBV_QPT_UD, datagram)}},
                 .completion_timestamp_mask = UINT64_MAX,
                 .hca_core_clock = kilohertz_of_nanoseconds,
                 .device_cap_flags_ex = basic.device_cap_flags,
                 .max_dm_size = limits::device_memory_bytes,
                 .xrc_odp_caps = if_there_is(IBV_QPT_XRC_RECV, reliable & ~IBV_ODP_SUPPORT_RECV),
                 .phys_port_cnt_ex = 1});
    return {};
  }));
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* into, size_t size) {
  return errno_or_zero(locked("ibv_query_port", [&]() -> Status {
    WEFT_TRY(found, port_of(context, port));
    adapter::Adapter& adapter = *library.session->adapter;
    adapter.catch_up_with_host();
    copy_out(into, size, describe_port(*found, adapter.device().counters_of(*found)));
    return {};
  }));
}

int query_rt_values(ibv_context* /*context*/, ibv_values_ex* values) {
  if (const int error = errno_or_zero(debug::CallScope("ibv_query_rt_values").admit()))
    return error;
  if ((values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK) != 0) return errno = EINVAL;
  // As on hardware, the whole count goes in tv_nsec.
  values->raw_clock = {.tv_sec = 0,
                       .tv_nsec = static_cast<long>(verbs::CompletionQueue::clock_now())};
  return 0;
}

}  // namespace

ibv_device_attr describe_device(const verbs::Port& port, const Settings& settings) {
  ibv_device_attr attributes{
      .fw_ver = WEFT_VERSION,
      .node_guid = htobe64(port.guid),
      .sys_image_guid = htobe64(port.guid),
      .max_mr_size = UINT64_MAX,
      .page_size_cap = ~std::uint64_t{0xFFF},
      .vendor_id = vendor_id,
      .vendor_part_id = settings.part_id,
      .max_qp = limits::queue_pairs,
      .max_qp_wr = limits::requests_per_queue,
      .device_cap_flags =
          IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID |
          IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
          IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC,
      .max_sge = limits::sges,
      .max_sge_rd = static_cast<int>(port.dialect.read_sges),
      .max_cq = limits::objects,
      .max_cqe = limits::cq_entries,
      .max_mr = limits::objects,
      .max_pd = limits::objects,
      .max_qp_rd_atom = limits::read_depth,
      .max_res_rd_atom = limits::read_depth * limits::queue_pairs,
      .max_qp_init_rd_atom = limits::read_depth,
      .atomic_cap = IBV_ATOMIC_HCA,
      .max_mw = limits::objects,
      .max_mcast_grp = limits::multicast_groups,
      .max_mcast_qp_attach = limits::qps_per_group,
      .max_total_mcast_qp_attach = limits::multicast_groups * limits::qps_per_group,
      .max_ah = limits::objects,
      .max_srq = limits::shared_receive_queues,
      .max_srq_wr = limits::requests_per_queue,
      .max_srq_sge = limits::sges,
      .max_pkeys = 1,
      .local_ca_ack_delay = limits::ack_delay,
      .phys_port_cnt = 1};
  if (!port.dialect.has(IBV_QPT_XRC_RECV)) attributes.device_cap_flags &= ~IBV_DEVICE_XRC;
  if (!port.dialect.has(IBV_QPT_UD)) {
    attributes.device_cap_flags &= ~IBV_DEVICE_BAD_QKEY_CNTR;
    attributes.max_mcast_grp = attributes.max_mcast_qp_attach = 0;
    attributes.max_total_mcast_qp_attach = attributes.max_ah = 0;
  }
  if (!port.dialect.has_packets) {
    attributes.device_cap_flags &= ~IBV_DEVICE_RC_RNR_NAK_GEN;
    attributes.local_ca_ack_delay = 0;
  }
  return attributes;
}

ibv_port_attr describe_port(const verbs::Port& port, const inspect::Counters& counters) {
  constexpr std::uint8_t four_lanes = 2;
  constexpr std::uint8_t lanes_of_25_gbps = 32;
  constexpr std::uint8_t disabled = 3;
  constexpr std::uint8_t link_up = 5;
  return {
      .state = port.is_down() ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
      .max_mtu = IBV_MTU_4096,
      .active_mtu = port.active_mtu,
      .gid_tbl_len = limits::gids,
      .port_cap_flags = IBV_PORT_CM_SUP | (port.is_roce() ? unsigned{IBV_PORT_IP_BASED_GIDS} : 0U),
      .max_msg_sz = wire::largest_message,
      .qkey_viol_cntr = static_cast<std::uint32_t>(counters.qkey_violations),
      .pkey_tbl_len = 1,
      .lid = port.lid,
      .sm_lid = static_cast<std::uint16_t>(port.infiniband ? 1 : 0),
      .max_vl_num = 1,
      .active_width = four_lanes,
      .active_speed = lanes_of_25_gbps,
      .phys_state = port.is_down() ? disabled : link_up,
      .link_layer = static_cast<std::uint8_t>(port.infiniband ? IBV_LINK_LAYER_INFINIBAND
                                                              : IBV_LINK_LAYER_ETHERNET),
      .flags = static_cast<std::uint8_t>(port.is_roce() ? IBV_QPF_GRH_REQUIRED : 0)};
}

void install_queries(verbs_context& context) {
  context.query_device_ex = query_device_ex;
  context.query_port = query_port;
  context.query_rt_values = query_rt_values;
  context.context.ops._compat_query_device = ibv_query_device;
  context.context.ops._compat_query_port = ibv_query_port;
}

WEFT_EXPORT int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  return query_device_ex(context, nullptr, reinterpret_cast<ibv_device_attr_ex*>(device_attr),
                         sizeof *device_attr);
}

WEFT_EXPORT int ibv_query_port(ibv_context* context, std::uint8_t port_num,
                               _compat_ibv_port_attr* port_attr) {
  return query_port(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                    offsetof(ibv_port_attr, port_cap_flags2));
}

WEFT_EXPORT int ibv_query_gid(ibv_context* context, std::uint8_t port_num, int index,
                              ibv_gid* gid) {
  return minus_one_or_zero(locked("ibv_query_gid", [&]() -> Status {
    const Result<ibv_gid_entry> entry = gid_entry(context, port_num, index);
    if (!entry && entry.error().value != ENODATA) return fail(entry.error());
    *gid = entry ? entry->gid : ibv_gid{};
    return {};
  }));
}

/// Private to rdma-core, whose tools and Python bindings call it. 1 is RoCE v2, and 0 the rest.
WEFT_EXPORT int ibv_query_gid_type(ibv_context* context, std::uint8_t port_num, unsigned index,
                                   int* type) {
  return minus_one_or_zero(locked("ibv_query_gid_type", [&]() -> Status {
    const Result<ibv_gid_entry> entry = gid_entry(context, port_num, index);
    if (!entry && entry.error().value != ENODATA) return fail(entry.error());
    *type = entry && entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
    return {};
  }));
}

WEFT_EXPORT int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port_num,
                                  std::uint32_t gid_index, ibv_gid_entry* entry,
                                  std::uint32_t flags, size_t entry_size) {
  return errno_or_zero(locked("ibv_query_gid", [&]() -> Status {
    if (flags != 0) return fail(EINVAL);
    WEFT_TRY(found, gid_entry(context, port_num, gid_index));
    copy_out(entry, entry_size, found);
    return {};
  }));
}

WEFT_EXPORT ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries,
                                         size_t max_entries, std::uint32_t flags,
                                         size_t entry_size) {
  const Result<std::size_t> count = locked("ibv_query_gid_table", [&]() -> Result<std::size_t> {
    WEFT_CHECK(handle_of<ContextHandle>(context));
    if (flags != 0) return fail(EINVAL);
    std::size_t used = 0;
    for (std::uint32_t index = 0; index < limits::gids; ++index) {
      const Result<ibv_gid_entry> entry = gid_entry(context, verbs::port_number, index);
      if (!entry) continue;
      if (used == max_entries)
        return refuse(EINVAL, "ibv_query_gid_table: the table has more than {} entries",
                      max_entries);
      copy_out(reinterpret_cast<std::byte*>(entries) + entry_size * used++, entry_size, *entry);
    }
    return used;
  });
  return count ? static_cast<ssize_t>(*count) : -(errno = count.error().value);
}

WEFT_EXPORT int ibv_query_port_speed(ibv_context* context, std::uint32_t port_num,
                                     std::uint64_t* port_speed) {
  return errno_or_zero(locked("ibv_query_port", [&]() -> Status {
    WEFT_CHECK(port_of(context, port_num));
    *port_speed = 1000;  // in units of 100 Mb/s: the four lanes that ibv_query_port gives
    return {};
  }));
}

WEFT_EXPORT int ibv_query_pkey(ibv_context* context, std::uint8_t port_num, int index,
                               __be16* pkey) {
  return minus_one_or_zero(locked("ibv_query_pkey", [&]() -> Status {
    WEFT_CHECK(port_of(context, port_num));
    if (index != 0) return fail(EINVAL);
    *pkey = wire::default_pkey;
    return {};
  }));
}

WEFT_EXPORT int ibv_get_pkey_index(ibv_context* context, std::uint8_t port_num, __be16 pkey) {
  return minus_one_or_zero(locked("ibv_get_pkey_index", [&]() -> Status {
    WEFT_CHECK(port_of(context, port_num));
    if (pkey != wire::default_pkey) return fail(ENOENT);
    return {};
  }));
}

WEFT_EXPORT int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/,
                                           std::uint32_t /*flags*/) {
  // Only the last byte of a message is promised to land last.
  return 0;
}

}  // namespace weft::abi
