#include "lab/first_process.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <utility>

#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "lab/enclosure.hpp"
#include "lab/folder.hpp"
#include "lab/hosts.hpp"
#include "lab/labels.hpp"
#include "lab/launchers.hpp"
#include "lab/network.hpp"
#include "middleware.hpp"
#include "process.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli::lab {
namespace {

/// Takes out of the plan what the kernel cannot do, where Weft's packet faults can stand in.
Outcome fit_to_kernel(Plan& plan, const Settings& settings) {
  if (plan.bits_per_second != 0 && !has_discipline("tbf rate 1mbit burst 128k limit 256k")) {
    return fail(
        std::string("--rate needs iproute2's tc and the kernel's tbf; try sudo modprobe sch_tbf"));
  }
  if ((plan.delay.count() == 0 && plan.loss == 0) || has_discipline("netem")) return {};
  constexpr std::string_view lack =
      "iproute2's tc and the kernel's netem (sudo modprobe sch_netem)";
  if (plan.loss > 0 && settings.wire == Wire::iwarp)
    return fail(text("--loss on iWARP needs {}", lack));
  std::vector<std::string> faults;
  if (plan.loss > 0) faults.push_back(text("drop:p={}", std::exchange(plan.loss, 0)));
  if (plan.delay.count() != 0)
    faults.push_back(text("delay:by={}us", std::exchange(plan.delay, {}).count() / 1e3));
  const std::string separator(1, fault_separator);
  complain(
      text("for want of {}, the fault '{}' stands in; it spares ordinary sockets, and hits "
           "RDMA within a host too",
           lack, join(faults, separator)));
  if (!settings.faults.empty()) faults.push_back(settings.faults);
  assign({{"WEFT_FAULT", join(faults, separator)}});
  return {};
}

void give_each_interface_a_device(Size size) {
  if (!variable("WEFT_DEVICES").empty()) return;
  std::vector<std::string> interfaces(size.nics);
  for (unsigned nic = 0; nic < size.nics; ++nic) interfaces[nic] = nic_name(nic);
  assign({{"WEFT_DEVICES", join(interfaces, ",")}});
}

int become_command(const Plan& plan, const std::vector<std::string>& command) {
  Outcome ready = enter_host(0);
  if (ready && plan.labels) ready = take_label(0);
  return ready ? become(command) : give_up(ready.error());
}

/// Forwards signals, relays labelled output and buries orphans, until the command ends.
int attend(pid_t command, const Descriptor& signals, Labeller& labeller) {
  for (;;) {
    std::vector<pollfd> watches = labeller.watches();
    watches.push_back({signals.number(), POLLIN});
    poll(watches.data(), watches.size(), -1);
    for (std::size_t index = 0; index + 1 < watches.size(); ++index) {
      if (watches[index].revents != 0) labeller.relay(index);
    }
    for (signalfd_siginfo signal{}; read(signals.number(), &signal, sizeof signal) > 0;) {
      const auto number = static_cast<int>(signal.ssi_signo);
      if (needs_forwarding(number, signal.ssi_code)) kill(command, number);
    }
    int ending = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &ending, WNOHANG)) > 0;) {
      if (ended == command) return ending;
    }
  }
}

}  // namespace

Result<int, std::string> run_lab(Plan plan, const Invocation& invocation, TrafficWatch* traffic) {
  // The kernel would discard a signal that came for this process while it builds the lab.
  const sigset_t watched = watched_signals();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &watched, &inherited_mask);
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);
  const auto signals = Descriptor::adopt(signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC));
  WEFT_CHECK(require(signals ? 0 : -1, "watch for signals"));

  Labeller labeller;
  WEFT_CHECK(furnish(plan.size));
  WEFT_CHECK(hand_down_rights());
  WEFT_CHECK(fit_to_kernel(plan, invocation.settings));
  WEFT_CHECK(build_network(plan, [&](unsigned host) -> Outcome {
    if (traffic != nullptr) WEFT_CHECK(traffic->extend());
    return plan.labels ? labeller.add_host(host) : Outcome{};
  }));
  give_each_interface_a_device(plan.size);
  assign(middleware_variables(invocation));
  WEFT_CHECK(prepare_launchers(plan.size));

  const pid_t command = fork();
  WEFT_CHECK(require(command, "start the command"));
  if (command == 0) {
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    _exit(become_command(plan, invocation.operands));
  }
  const int ending = attend(command, *signals, labeller);
  labeller.finish();
  return traffic != nullptr ? traffic->judge(ending, invocation.operands[0]) : ending;
}

}  // namespace weft::cli::lab
