// weft ps
#include "base/formats/control.hpp"
#include "debug/listing.hpp"

namespace weft::cli {
namespace {

constexpr std::string_view json_option = "json";

int list_processes(const Invocation& invocation) {
  const auto contacts = find_processes(invocation);
  if (!contacts) return give_up(contacts.error(), status::problem_found);
  const std::vector<Answer> processes = ask(*contacts, {control::list_objects});
  if (invocation.has_flag(json_option)) return print_out(listing_as_json(processes));
  if (processes.empty())
    complain("no process of this user and network namespace has a device open");
  return print_out(listing_as_text(processes));
}

}  // namespace

Subcommand ps_subcommand() {
  return {.name = "ps",
          .summary = "List the processes that use Weft, and their objects",
          .description =
              "Shows each process's queue pairs with their state, peer, path and depths, and its "
              "CQs, regions and rdma_cm ids. It sees this user's processes in this network "
              "namespace or lab, on every fabric unless --fabric names one.",
          .operands = Operands::words,
          .own_options = {{json_option, "", "Print JSON"}},
          .run = list_processes,
          .word_syntax = "[PID]",
          .only_settings = std::vector<std::string_view>{"fabric"}};
}

}  // namespace weft::cli
