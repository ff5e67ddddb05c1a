#include "lab/actions.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.hpp"
#include "lab/folder.hpp"
#include "lab/hosts.hpp"
#include "lab/launchers.hpp"
#include "lab/network.hpp"
#include "process.hpp"
#include "words.hpp"

namespace weft::cli::lab {
namespace {

using Arguments = std::span<const std::string>;
/// The status to exit with, or what is wrong with the arguments.
using Verdict = Result<int, std::string>;

int status_of(const Outcome& outcome) { return outcome ? 0 : give_up(outcome.error()); }

Verdict run_on_host(Size size, Arguments words) {
  WEFT_TRY(host, find_host(size, words[0]));
  const Arguments command = words.subspan(words[1] == "--" ? 2 : 1);
  if (command.empty()) return fail(std::string("lab on needs a command after --"));
  if (const int failure = status_of(enter_host(host))) return failure;
  return become({command.begin(), command.end()});
}

Verdict list_hosts(Size size, Arguments /*none*/) {
  std::string names;
  for (unsigned host = 0; host < size.hosts; ++host) names += host_name(host) + '\n';
  return print_out(names);
}

Verdict change_link(Size size, Arguments words) {
  WEFT_TRY(host, find_host(size, words[0]));
  WEFT_TRY(nic, find_nic(size, words[1]));
  if (words[2] != "up" && words[2] != "down")
    return fail(text("a link goes up or down, not '{}'", words[2]));
  return status_of(set_link(host, nic, words[2] == "up"));
}

Verdict cut_off(Size size, Arguments words) {
  std::vector<unsigned> hosts;
  for (const std::string& word : split(join({words.begin(), words.end()}, ","), ", ")) {
    WEFT_TRY(host, find_host(size, word));
    hosts.push_back(host);
  }
  if (hosts.empty()) return fail(std::string("lab partition needs a host"));
  return status_of(partition(size, hosts));
}

Verdict kill_host(Size size, Arguments words) {
  WEFT_TRY(host, find_host(size, words[0]));
  const bool is_own = is_on_host(host);
  // The links go first, so that no peer hears a last word.
  for (unsigned nic = 0; nic < size.nics; ++nic) {
    if (const int failure = status_of(set_link(host, nic, false))) return failure;
  }
  const int result = status_of(kill_processes_of(host));
  if (is_own && result == 0) std::raise(SIGKILL);
  return result;
}

struct Action {
  std::string_view name;
  std::string_view syntax;
  std::size_t fewest, most;
  Verdict (*run)(Size size, Arguments words);
};

constexpr std::array actions{
    Action{"on", " HOST [--] COMMAND", 2, SIZE_MAX, run_on_host},
    Action{"ssh", " HOST [COMMAND]", 0, SIZE_MAX,
           [](Size size, Arguments words) -> Verdict { return act_as_ssh(size, words); }},
    Action{"hosts", "", 0, 0, list_hosts},
    Action{"link", " HOST NIC up|down", 3, 3, change_link},
    Action{"partition", " HOST...", 1, SIZE_MAX, cut_off},
    Action{"kill", " HOST", 1, 1, kill_host},
    Action{"heal", "", 0, 0,
           [](Size size, Arguments /*none*/) -> Verdict { return status_of(heal(size)); }}};

Verdict perform(const Action& action, Arguments words) {
  const std::optional<Size> size = size_of_this_lab();
  if (!size) {
    return fail(
        text("'lab {}' works inside a lab; weft lab --hosts 2 -- bash starts one", action.name));
  }
  if (words.size() < action.fewest || words.size() > action.most)
    return fail(text("expected: weft lab {}{}", action.name, action.syntax));
  return action.run(*size, words);
}

}  // namespace

std::string describe_actions() {
  std::vector<std::string> forms;
  forms.reserve(actions.size());
  for (const Action& action : actions) forms.push_back(text("{}{}", action.name, action.syntax));
  return join(forms, "; ");
}

std::optional<int> try_action(Arguments words) {
  const auto* const action = std::ranges::find(actions, words[0], &Action::name);
  if (action == actions.end()) return std::nullopt;
  const Verdict verdict = perform(*action, words.subspan(1));
  return verdict ? *verdict : give_up(verdict.error(), status::bad_usage);
}

}  // namespace weft::cli::lab
