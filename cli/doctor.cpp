// weft doctor
#include <cstdio>

#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "loader.hpp"
#include "subcommand.hpp"

namespace weft::cli {
namespace {

using doctor::Verdict;

std::string_view label(Verdict verdict) {
  switch (verdict) {
    case Verdict::ok:
      return "ok";
    case Verdict::off:
      return "off";
    case Verdict::note:
      return "note";
    case Verdict::problem:
      break;
  }
  return "PROBLEM";
}

int examine(const Invocation& invocation) {
  int result = 0;
  const auto section = [&](std::string_view title, const std::vector<doctor::Finding>& findings) {
    std::puts(text("{}:", title).c_str());
    for (const auto& [verdict, subject, detail] : findings) {
      std::puts(printable(text("  {:8}{:20}{}", label(verdict), subject, detail)).c_str());
      if (verdict == Verdict::problem) result = status::problem_found;
    }
    std::fflush(stdout);
  };

  const auto folder = library_folder();
  if (!folder) {
    section("Weft " WEFT_VERSION, {{Verdict::problem, "libraries", folder.error()}});
    return result;
  }
  section("Weft " WEFT_VERSION, {{Verdict::ok, "libraries", *folder},
                                 doctor::check_shared_memory(),
                                 doctor::check_abstract_sockets(),
                                 doctor::check_transfer(*folder)});
  section("Fast paths", doctor::check_fast_paths(invocation.settings));
  for (const std::string& program : invocation.operands) {
    section("Program", doctor::check_program(program, *folder));
  }
  return result;
}

}  // namespace

Subcommand doctor_subcommand() {
  return {.name = "doctor",
          .summary = "Check what works here, and whether a program will pick Weft up",
          .description =
              "Moves data between two processes through the library, tries each fast path and "
              "says why any is off. PROGRAM is inspected, not run. The status is 1 if there is a "
              "problem; a fast path that is off is not one.",
          .operands = Operands::optional_program,
          .run = examine};
}

}  // namespace weft::cli
