// What the kernel lets processes do here.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdint>

#include "base/random.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "doctor/checks.hpp"
#include "doctor/probe.hpp"

namespace weft::cli::doctor {
namespace {

Finding required(const char* subject, const std::function<Outcome()>& body) {
  const Outcome outcome = Probe(body).finish();
  if (outcome) return {Verdict::ok, subject, *outcome};
  return {Verdict::problem, subject, outcome.error() + "; Weft cannot work without this"};
}

// A forked child has this at the same address.
std::uint64_t target_word = 0;

/// Tries `access` from one child on another. Peers are rarely each other's ancestors, which
/// Yama would treat more kindly.
Outcome between_siblings(Outcome (*access)(pid_t target)) {
  const Probe target([]() -> Outcome {
    for (;;) pause();
  });
  if (target.pid() < 0) return call_failed("starting a process");
  return Probe([&] { return access(target.pid()); }).finish();
}

Outcome copy_across(pid_t target) {
  std::uint64_t word = 1;
  const iovec here{&word, sizeof word};
  const iovec there{&target_word, sizeof word};
  if (process_vm_writev(target, &here, 1, &there, 1, 0) < 0)
    return call_failed("process_vm_writev");
  if (process_vm_readv(target, &here, 1, &there, 1, 0) < 0) return call_failed("process_vm_readv");
  return std::string(
      "large messages are copied once, and WRITEs and READs need no help from their target");
}

Finding fast_path(const char* subject, const Settings& settings, const Outcome& outcome) {
  if (!outcome) return {Verdict::off, subject, outcome.error() + "; data goes through the rings"};
  if (settings.rings_only) return {Verdict::off, subject, "allowed here, but --rings-only is set"};
  return {Verdict::ok, subject, *outcome};
}

Finding describe_yama() {
  const auto scope = read_file("/proc/sys/kernel/yama/ptrace_scope");
  if (!scope || scope->empty()) return {Verdict::ok, "Yama", "not in this kernel"};
  constexpr std::array meanings{"processes of one user may reach each other",
                                "process_vm_* reaches only descendants and processes that opt in",
                                "process_vm_* needs CAP_SYS_PTRACE", "process_vm_* is forbidden"};
  const std::size_t level = std::min<std::size_t>(scope->front() - '0', meanings.size() - 1);
  return {level == 0 ? Verdict::ok : Verdict::note, "Yama",
          text("kernel.yama.ptrace_scope is {}: {}", level, meanings[level])};
}

Finding describe_seccomp() {
  if (prctl(PR_GET_SECCOMP) <= 0) return {Verdict::ok, "seccomp", "no filter"};
  return {Verdict::note, "seccomp", "a filter is on; it may be why a call above was refused"};
}

}  // namespace

Finding check_shared_memory() {
  return required("memfd", []() -> Outcome {
    constexpr std::size_t size = 4096;
    const int memory = memfd_create("weft-doctor", MFD_ALLOW_SEALING);
    if (memory < 0) return call_failed("memfd_create");
    if (ftruncate(memory, size) != 0) return call_failed("ftruncate");
    if (fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) return call_failed("sealing");
    if (mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0) == MAP_FAILED) {
      return call_failed("mmap");
    }
    return std::string("sealed shared memory, for the rings");
  });
}

Finding check_abstract_sockets() {
  return required("Unix sockets", []() -> Outcome {
    const std::string name = text("weft-doctor/{:016x}", Random().next64());
    const auto socket = unix_socket::claim(SOCK_SEQPACKET, name);
    if (!socket) return call_failed("binding an abstract name", socket.error().value);
    return std::string("abstract names, by which peers in one network namespace meet");
  });
}

std::vector<Finding> check_fast_paths(const Settings& settings) {
  return {fast_path("process_vm_*", settings, between_siblings(copy_across)), describe_yama(),
          describe_seccomp()};
}

}  // namespace weft::cli::doctor
