#include <gtest/gtest.h>

#include <cstdio>

#include "harness/decoy.hpp"
#include "harness/flags.hpp"
#include "harness/seccomp.hpp"

namespace suite {
namespace {

constexpr const char* usage = R"(Usage: weft run [options] -- verbs_test [flags] [GoogleTest flags]
  --address=IPV4        a local address for rdma_cm (127.0.0.1)
  --address6=IPV6       likewise (::1)
  --gid-index=N         the GID to use on an Ethernet port (1)
  --peer-uid=N          run every peer as this user; needs root
  --forbid-process-vm   make process_vm_readv and process_vm_writev fail with EPERM
  --no-explanations     expect no `weft:` lines, for a run on another adapter
  --seed=N              the first seed of each case of soak_test (1)
  --full                the long form of soak_test
  --part=K/N            of its seeds, only the Kth of every N
)";

bool parse_flag(const std::string& argument) {
  const std::string name = argument.substr(0, argument.find('='));
  const std::string value = argument.substr(argument.find('=') + 1);
  if (name == "--address") {
    flags.address = value;
  } else if (name == "--address6") {
    flags.address6 = value;
  } else if (name == "--gid-index") {
    flags.gid_index = std::stoi(value);
  } else if (name == "--peer-uid") {
    flags.peer_uid = std::stoi(value);
  } else if (name == "--forbid-process-vm") {
    flags.forbid_process_vm = true;
  } else if (name == "--no-explanations") {
    flags.explanations = false;
  } else if (name == "--seed") {
    flags.seed = std::stoul(value);
  } else if (name == "--full") {
    flags.full = true;
  } else if (name == "--part") {
    flags.part = std::stoul(value);
    flags.parts = std::stoul(value.substr(value.find('/') + 1));
    return flags.part >= 1 && flags.part <= flags.parts;
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace suite

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string(suite::decoy_flag)) return suite::decoy_main();

  testing::InitGoogleTest(&argc, argv);
  for (int i = 1; i < argc; ++i) {
    if (!suite::parse_flag(argv[i])) {
      std::fputs(suite::usage, stderr);
      return 2;
    }
  }
  if (suite::flags.forbid_process_vm && !suite::forbid_process_vm()) {
    std::perror("verbs_test: seccomp");
    return 2;
  }
  return RUN_ALL_TESTS();
}
