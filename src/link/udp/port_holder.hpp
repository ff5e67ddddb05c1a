// Who has UDP port 4791, for an explanation.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace weft::link::udp {

struct PortHolder {
  uid_t user;
  unsigned long inode;  // 0 for the kernel's own

  /// Names the process, where we may look into it.
  std::string describe() const;
};

std::optional<PortHolder> find_port_holder();

}  // namespace weft::link::udp
