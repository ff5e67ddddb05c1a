// Helpers that libibverbs exports for talking to the kernel. They need no device.
#include <fcntl.h>
#include <infiniband/sa.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>

#include "abi/library.hpp"

namespace weft::abi {
namespace {

template <class To, class From>
void assign(To& to, const From& from) {
  to = static_cast<To>(from);
}

template <class To, class From>
void copy_path(To& to, const From& from) {
  std::memcpy(&to.dgid, &from.dgid, sizeof to.dgid);
  std::memcpy(&to.sgid, &from.sgid, sizeof to.sgid);
  assign(to.dlid, from.dlid);
  assign(to.slid, from.slid);
  assign(to.raw_traffic, from.raw_traffic);
  assign(to.flow_label, from.flow_label);
  assign(to.reversible, from.reversible);
  assign(to.mtu, from.mtu);
  assign(to.pkey, from.pkey);
  assign(to.hop_limit, from.hop_limit);
  assign(to.traffic_class, from.traffic_class);
  assign(to.numb_path, from.numb_path);
  assign(to.sl, from.sl);
  assign(to.mtu_selector, from.mtu_selector);
  assign(to.rate_selector, from.rate_selector);
  assign(to.rate, from.rate);
  assign(to.packet_life_time_selector, from.packet_life_time_selector);
  assign(to.packet_life_time, from.packet_life_time);
  assign(to.preference, from.preference);
}

ibv_ah_attr address_from(const ib_uverbs_ah_attr& from) {
  ibv_ah_attr to{
      {{}, from.grh.flow_label, from.grh.sgid_index, from.grh.hop_limit, from.grh.traffic_class},
      from.dlid,
      from.sl,
      from.src_path_bits,
      from.static_rate,
      from.is_global,
      from.port_num};
  std::memcpy(&to.grh.dgid, from.grh.dgid, sizeof to.grh.dgid);
  return to;
}

}  // namespace

WEFT_EXPORT void ibv_copy_path_rec_from_kern(ibv_sa_path_rec* to, ib_user_path_rec* from) {
  copy_path(*to, *from);
}
WEFT_EXPORT void ibv_copy_path_rec_to_kern(ib_user_path_rec* to, ibv_sa_path_rec* from) {
  copy_path(*to, *from);
}
WEFT_EXPORT void ibv_copy_ah_attr_from_kern(ibv_ah_attr* to, ib_uverbs_ah_attr* from) {
  *to = address_from(*from);
}

WEFT_EXPORT void ibv_copy_qp_attr_from_kern(ibv_qp_attr* to, ib_uverbs_qp_attr* from) {
  *to = {to->qp_state,
         static_cast<ibv_qp_state>(from->cur_qp_state),
         static_cast<ibv_mtu>(from->path_mtu),
         static_cast<ibv_mig_state>(from->path_mig_state),
         from->qkey,
         from->rq_psn,
         from->sq_psn,
         from->dest_qp_num,
         from->qp_access_flags,
         {from->max_send_wr, from->max_recv_wr, from->max_send_sge, from->max_recv_sge,
          from->max_inline_data},
         address_from(from->ah_attr),
         address_from(from->alt_ah_attr),
         from->pkey_index,
         from->alt_pkey_index,
         from->en_sqd_async_notify,
         from->sq_draining,
         from->max_rd_atomic,
         from->max_dest_rd_atomic,
         from->min_rnr_timer,
         from->port_num,
         from->timeout,
         from->retry_cnt,
         from->rnr_retry,
         from->alt_port_num,
         from->alt_timeout};
}

WEFT_EXPORT const char* ibv_get_sysfs_path() { return "/sys"; }

/// Gives the text without its newline, and its length; -1 if it does not fit with its NUL.
WEFT_EXPORT int ibv_read_sysfs_file(const char* folder, const char* file, char* into, size_t size) {
  std::array<char, PATH_MAX> path{};
  if (*folder == '\0' ||
      std::cmp_greater_equal(std::snprintf(path.data(), path.size(), "%s/%s", folder, file),
                             path.size())) {
    return minus_one_or_zero(fail(EINVAL));
  }
  const NoCancel guard;
  const int descriptor = open(path.data(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return -1;
  ssize_t length = read(descriptor, into, size);
  close(descriptor);
  if (length > 0 && into[length - 1] == '\n') --length;
  if (length < 0 || std::cmp_greater_equal(length, size)) return -1;
  into[length] = '\0';
  return static_cast<int>(length);
}

}  // namespace weft::abi
