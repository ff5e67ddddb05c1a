#include "debug/processes.hpp"

#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <filesystem>
#include <set>
#include <utility>

#include "base/formats/control.hpp"
#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "base/timers.hpp"
#include "base/unix_socket.hpp"
#include "lab/folder.hpp"
#include "lab/hosts.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

using namespace std::chrono_literals;

constexpr off_t longest_answer = 1 << 30;

Result<std::set<std::string>, std::string> socket_names(const Invocation& invocation) {
  const Result<std::string> table = read_file("/proc/net/unix");
  if (!table) return fail(text("cannot read /proc/net/unix: {}", errno_text(table.error().value)));
  std::set<std::string> names;
  for (const std::string& line : split(*table, "\n")) {
    const std::size_t start = line.find(" @weft/");
    if (start == line.npos) continue;
    const std::string name = line.substr(start + 2);
    const std::vector<std::string> parts = split(name, "/");
    if (parts.size() == 4 && parts[2] == control::socket_name &&
        (!invocation.options.contains("fabric") || parts[1] == invocation.settings.fabric))
      names.insert(name);
  }
  return names;
}

Result<Contact> contact(const std::string& name) {
  WEFT_TRY(socket, unix_socket::open(SOCK_SEQPACKET));
  WEFT_CHECK(unix_socket::connect(socket, name));
  WEFT_TRY(owner, unix_socket::credentials(socket));
  if (owner.uid != geteuid() && geteuid() != 0) return fail(EPERM);
  return Contact{owner.pid, std::move(socket)};
}

Result<void, std::string> add_contacts(const Invocation& invocation, const std::string& host,
                                       std::vector<Contact>& contacts) {
  WEFT_TRY(names, socket_names(invocation));
  for (const std::string& name : names) {
    Result<Contact> found = contact(name);
    if (!found) continue;
    found->host = host;
    contacts.push_back(std::move(*found));
  }
  return {};
}

Result<std::vector<Contact>, std::string> all_contacts(const Invocation& invocation) {
  std::vector<Contact> contacts;
  const std::optional<lab::Size> size = lab::size_of_this_lab();
  if (!size) {
    WEFT_CHECK(add_contacts(invocation, "", contacts));
    return contacts;
  }
  for (unsigned host = 0; host < size->hosts; ++host) {
    WEFT_CHECK(lab::enter_network_of(host));
    WEFT_CHECK(add_contacts(invocation, lab::host_name(host), contacts));
  }
  // Or `weft top` would die with the last host.
  WEFT_CHECK(lab::enter_switch_room());
  return contacts;
}

/// What follows the name in /proc/PID/stat: the state, the parent and so on.
std::string stat_field(pid_t pid, std::size_t index) {
  const Result<std::string> stat = read_file(text("/proc/{}/stat", pid));
  const std::vector<std::string> fields =
      split(stat ? stat->substr(stat->rfind(')') + 1) : "", " ");
  return index < fields.size() ? fields[index] : "";
}

bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid != 0 && pid != ancestor) pid = parse_number(stat_field(pid, 1)).value_or(0);
  return pid != 0;
}

std::vector<Record> read_answer(const Descriptor& socket) {
  std::byte mark{};
  const auto received = unix_socket::receive(socket, {&mark, 1});
  if (!received || received->descriptors.size() != 1) return {};
  const int file = received->descriptors[0].number();
  struct stat status {};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > longest_answer)
    return {};
  std::string lines(status.st_size, '\0');
  if (pread(file, lines.data(), lines.size(), 0) != status.st_size) return {};
  return take_records(lines);
}

/// A process that is stopped gets no time at all.
bool await_answer(const Contact& process, Instant deadline) {
  pollfd readable{.fd = process.socket.number(), .events = POLLIN};
  constexpr int spell_ms = 20;
  while (poll(&readable, 1, spell_ms) != 1) {
    const std::string state = stat_field(process.pid, 0);
    if (state == "T" || state == "t" || Clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

Result<std::vector<Contact>, std::string> find_processes(const Invocation& invocation) {
  // A fabric alone can have as many processes as the usual limit has descriptors.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  WEFT_TRY(contacts, all_contacts(invocation));
  std::ranges::sort(contacts, {}, &Contact::pid);
  if (invocation.operands.empty()) return std::move(contacts);

  const std::uint64_t number = parse_number(invocation.operands[0]).value_or(0);
  if (number == 0 || number > INT_MAX)
    return fail(text("'{}' is not a PID", invocation.operands[0]));
  const auto pid = static_cast<pid_t>(number);
  const bool itself = std::ranges::count(contacts, pid, &Contact::pid) != 0;
  std::erase_if(contacts, [&](const Contact& each) {
    return itself ? each.pid != pid : !descends_from(each.pid, pid);
  });
  if (!contacts.empty()) return std::move(contacts);
  if (stat_field(pid, 0).empty()) return fail(text("there is no process {}", pid));
  return fail(text(
      "neither process {} nor a child of it has a device open, as this user and in this network "
      "namespace",
      pid));
}

void kill_family(pid_t ancestor) {
  // All are stopped first, since the children of one that dies lose their ancestry.
  std::set<pid_t> family;
  for (std::size_t before = SIZE_MAX; std::exchange(before, family.size()) != family.size();) {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
      const auto pid =
          static_cast<pid_t>(parse_number(entry.path().filename().native()).value_or(0));
      if (descends_from(pid, ancestor) && family.insert(pid).second) kill(pid, SIGSTOP);
    }
  }
  family.insert(ancestor);
  for (const pid_t pid : family) kill(pid, SIGKILL);
}

std::vector<Answer> ask(const std::vector<Contact>& contacts, const Record& request) {
  const std::string line = request.line();
  for (const Contact& process : contacts)
    (void)unix_socket::send(process.socket, std::as_bytes(std::span(line)));
  const Instant deadline = Clock::now() + 10s;
  std::vector<Answer> answers;
  for (const Contact& process : contacts) {
    if (!await_answer(process, deadline)) {
      answers.push_back({process.pid, {}, process.host});
    } else if (std::vector<Record> records = read_answer(process.socket); !records.empty()) {
      answers.push_back({process.pid, std::move(records), process.host});
    }
  }
  return answers;
}

}  // namespace weft::cli
