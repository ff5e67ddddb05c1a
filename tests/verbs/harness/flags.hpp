#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace suite {

/// What the command line says about the path under test. `verbs_test --help` describes each flag.
struct Flags {
  std::string address = "127.0.0.1";
  std::string address6 = "::1";
  int gid_index = 1;
  std::optional<uid_t> peer_uid;
  bool forbid_process_vm = false;
  bool explanations = true;
  unsigned seed = 1;
  bool full = false;
  unsigned part = 1;
  unsigned parts = 1;
};

inline Flags flags;

}  // namespace suite
