#include "base/formats/fault_spec.hpp"
#include "base/formats/finding.hpp"
#include "base/text.hpp"
#include "manual/manual.hpp"
#include "subcommand.hpp"

namespace weft::cli::manual {
namespace {

constexpr std::string_view introduction = R"(.SH DESCRIPTION
Weft gives unmodified programs an RDMA device,
.BR weft0 ,
with no hardware, kernel module, daemon or root.
It runs inside each program, as libibverbs.so.1 and librdmacm.so.1.
When a call or a request fails, it gives the result that hardware would,
and one line on standard error that begins with "weft:" and names the cause.
)";

constexpr std::string_view conclusion = R"(.SH FILES
.TP
.I ../lib/weft/
The libraries, relative to the real place of the executable.
The system's own libibverbs is never replaced.
.TP
.I $TMPDIR/weft\-UID/
Holds a link to that folder if its path has a space, colon, semicolon or dollar sign,
which LD_PRELOAD cannot carry.
.TP
.IR /sys/class/infiniband ", " /sys/class/infiniband_verbs ", " /dev/infiniband
Under Weft, libc's calls show weft0 here.
The view is read-only and a file keeps the content it had when opened.
Direct system calls,
.BR fts (3)
and
.BR nftw (3)
do not see it.
.SH EXAMPLES
.EX
weft run \-\- ib_send_lat &
weft run \-\- ib_send_lat localhost
weft run \-\-require\-traffic \-\-fabric job7 \-\- ctest
weft run \-\-check \-\-fault ibv_reg_mr:nth=3 \-\- ./server
weft sweep \-\- ./server
weft lab \-\-hosts 4 \-\-rdma\-only \-\- mpirun \-n 4 ./allreduce
.EE
.SH SEE ALSO
.BR ibv_devinfo (1),
.BR rdma_cm (7),
.BR ld.so (8)
)";

std::string escaped(std::string_view plain) {
  std::string roff;
  for (const char letter : plain) {
    if (letter == '-' || letter == '\\') roff += '\\';
    roff += letter;
  }
  return roff;
}

std::string item(std::string_view tag, std::string_view body) {
  return text(".TP\n\\fB{}\\fR\n\\&{}.\n", escaped(tag), escaped(body));
}

std::string describe(const Option& option) {
  std::string tag = text("--{}{}{}", option.name, option.syntax.empty() ? "" : " ", option.syntax);
  if (option.setting != nullptr) {
    tag += text(", {}={}", option.setting->variable, option.syntax.empty() ? "1" : option.syntax);
  }
  return item(tag, option.help);
}

std::string faults() {
  std::string section =
      ".SH FAULTS\nA fault is NAME[:KEY=VALUE,...].\n"
      "The keys nth, after, count, p and at say when it fires, and process and device where.\n" +
      item("ibv_* or rdma_*, with errno", "That call fails and does nothing");
  for (const FaultForm& form : fault_forms()) {
    std::string tag(form.name);
    for (const std::string_view key : form.own_keys)
      tag += text("{} {}", key == form.own_keys[0] ? ", with" : ",", key);
    section += item(tag, form.meaning);
  }
  return section;
}

std::string findings() {
  std::string section =
      ".SH FINDINGS\nWhat \\-\\-check reports, and a suppression names as its KIND.\n";
  for (const MistakeInfo& mistake : mistakes) section += item(mistake.name, mistake.meaning);
  return section;
}

std::string exit_statuses() {
  const auto line = [](int status, std::string_view meaning) {
    return item(std::to_string(status), meaning);
  };
  return ".SH EXIT STATUS\nThat of the command, for\n.BR \"weft run\" .\nOtherwise 0, or:\n" +
         line(status::problem_found, "weft doctor found a problem, or a PID cannot be reached") +
         line(status::bad_usage, "An option or a WEFT_* variable is wrong") +
         line(status::no_traffic, "The command succeeded, but --require-traffic saw no RDMA data") +
         line(status::findings, "The command succeeded, but --check or weft sweep has findings") +
         line(status::timed_out, "The command outlasted --timeout") +
         line(status::own_failure, "weft itself failed, as when its libraries are missing") +
         line(status::cannot_execute, "The command cannot be executed") +
         line(status::not_found, "The command was not found");
}

}  // namespace

std::string man_page() {
  std::string page = ".TH WEFT 1 \"\" \"Weft " WEFT_VERSION "\"\n";
  page += ".SH NAME\nweft \\- an RDMA adapter in software\n.SH SYNOPSIS\n.nf\n";
  for (const Subcommand& each : subcommands()) {
    page += text("\\fBweft {}\\fR [OPTION...]{}\n", each.name, escaped(each.operand_syntax()));
  }
  page += text("\\fBweft \\-\\-help\\fR | \\fB\\-\\-version\\fR\n.fi\n{}", introduction);
  for (const Subcommand& each : subcommands()) {
    page +=
        text(".SS weft {}\n{}.\n{}\n", each.name, escaped(each.summary), escaped(each.description));
    for (const Option& option : each.own_options) page += describe(option);
  }
  page +=
      ".SH SETTINGS\nEach is an option and a variable; the option wins.\n"
      "An unknown WEFT_* variable is refused if it nearly matches one of these,\n"
      "and otherwise gets a warning.\n";
  for (const Option& option : subcommands().front().options()) {
    if (option.setting != nullptr) page += describe(option);
  }
  return page.append(faults()).append(findings()).append(exit_statuses()).append(conclusion);
}

}  // namespace weft::cli::manual
