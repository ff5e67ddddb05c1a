// Reuses addresses under libfabric, between two endpoints of one process.
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstring>

#include "reuse.hpp"

using reuse::require;

namespace {

/// The provider then registers each buffer itself, through its cache.
fi_info* find_provider() {
  fi_info* const hints = fi_allocinfo();
  hints->caps = FI_MSG;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
  fi_info* info = nullptr;
  require(fi_getinfo(FI_VERSION(1, 9), nullptr, nullptr, 0, hints, &info) == 0, "fi_getinfo");
  fi_freeinfo(hints);
  return info;
}

}  // namespace

int main() {
  fi_info* const info = find_provider();
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_av* addresses = nullptr;
  fid_cq* cq = nullptr;
  fi_av_attr table{.type = FI_AV_TABLE};
  fi_cq_attr queue{.format = FI_CQ_FORMAT_CONTEXT};
  require(fi_fabric(info->fabric_attr, &fabric, nullptr) == 0 &&
              fi_domain(fabric, info, &domain, nullptr) == 0 &&
              fi_av_open(domain, &table, &addresses, nullptr) == 0 &&
              fi_cq_open(domain, &queue, &cq, nullptr) == 0,
          "opening the domain");
  std::array<fid_ep*, 2> ends{};
  for (fid_ep*& end : ends) {
    std::array<char, FI_NAME_MAX> name{};
    std::size_t length = name.size();
    require(fi_endpoint(domain, info, &end, nullptr) == 0 &&
                fi_ep_bind(end, &addresses->fid, 0) == 0 &&
                fi_ep_bind(end, &cq->fid, FI_SEND | FI_RECV) == 0 && fi_enable(end) == 0 &&
                fi_getname(&end->fid, name.data(), &length) == 0 &&
                fi_av_insert(addresses, name.data(), 1, nullptr, 0, nullptr) == 1,
            "opening an endpoint");
  }

  const auto poll = [&] {
    fi_cq_entry entry{};
    const ssize_t count = fi_cq_read(cq, &entry, 1);
    require(count == 1 || count == -FI_EAGAIN, "fi_cq_read");
    return count == 1 ? 1 : 0;
  };
  reuse::try_each_way([&](char* from, char* to) {
    require(fi_recv(ends[1], to, reuse::size, nullptr, FI_ADDR_UNSPEC, nullptr) == 0, "fi_recv");
    ssize_t refusal = 0;
    while ((refusal = fi_send(ends[0], from, reuse::size, nullptr, 1, nullptr)) == -FI_EAGAIN)
      poll();
    require(refusal == 0, "fi_send");
    for (int done = 0; done < 2;) done += poll();
  });

  for (fid* const object :
       {&ends[0]->fid, &ends[1]->fid, &cq->fid, &addresses->fid, &domain->fid, &fabric->fid})
    require(fi_close(object) == 0, "fi_close");
  fi_freeinfo(info);
}
