#include "debug/waits.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "base/formats/control.hpp"
#include "base/text.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

/// Two looks that far apart tell a process that is stuck from one that is busy.
constexpr std::chrono::milliseconds span_of_looks{300};
constexpr std::size_t most_lines_of_a_kind = 8;

std::vector<const Record*> records_of(const Answer& process, std::string_view type) {
  std::vector<const Record*> found;
  for (const Record& record : process.records) {
    if (record.type == type) found.push_back(&record);
  }
  return found;
}

const Record* record_of(const Answer& process, std::string_view type, std::uint64_t qp) {
  const auto found = std::ranges::find_if(process.records, [&](const Record& record) {
    return record.type == type && record.number("qp") == qp;
  });
  return found != process.records.end() ? &*found : nullptr;
}

std::string title_of(const Answer& process) {
  return text("{}[{}]", process.responded() ? process.summary().word("program") : "",
              process.name());
}

/// What is said of one process.
struct Account {
  std::vector<std::string> lines;
  std::set<const Answer*> awaited;
  /// Whether only those processes can end its waiting.
  bool is_blocked = true;
};

class Inquiry {
 public:
  Inquiry(std::vector<Answer> before, std::vector<Answer> now)
      : before_(std::move(before)), now_(std::move(now)) {}

  std::string explain(const std::vector<Contact>& wanted) {
    std::vector<const Answer*> order;
    for (const Answer& process : now_) {
      if (std::ranges::count(wanted, process.pid, &Contact::pid) != 0) order.push_back(&process);
    }
    std::string lines;
    for (std::size_t index = 0; index < order.size(); ++index) {
      const Account& account = accounts_[order[index]] = account_of(*order[index]);
      lines += printable(title_of(*order[index])) + '\n';
      for (const std::string& line : account.lines) lines += text("  {}\n", printable(line));
      for (const Answer* const other : account.awaited) {
        if (std::ranges::count(order, other) == 0) order.push_back(other);
      }
    }
    return lines + describe_deadlock(order);
  }

 private:
  struct End {
    const Answer* process = nullptr;
    const Record* wait = nullptr;
  };

  /// By rdma_cm's addresses.
  const Answer* peer_of(const Record& connection, const Record** its = nullptr) const {
    for (const Answer& other : now_) {
      for (const Record* const theirs : records_of(other, "connection")) {
        if (theirs->word("local") != connection.word("remote") ||
            theirs->word("remote") != connection.word("local"))
          continue;
        if (its != nullptr) *its = theirs;
        return &other;
      }
    }
    return nullptr;
  }

  /// Two hosts may use one number, so a queue pair that is elsewhere must point back at ours.
  End peer_of(const Answer& process, const Record& wait) const {
    if (wait.word("path") == "iwarp") {
      const Record* const connection = record_of(process, "connection", wait.number("qp"));
      const Record* theirs = nullptr;
      const Answer* const other = connection != nullptr ? peer_of(*connection, &theirs) : nullptr;
      return {other, other != nullptr ? record_of(*other, "wait", theirs->number("qp")) : nullptr};
    }
    for (const Answer& other : now_) {
      const Record* const theirs = record_of(other, "wait", wait.number("peer_qp"));
      if (theirs == nullptr) continue;
      const bool is_beside = wait.word("path") == "local" && other.host == process.host &&
                             other.summary().word("fabric") == process.summary().word("fabric");
      if (is_beside || theirs->number("peer_qp") == wait.number("qp")) return {&other, theirs};
    }
    return {};
  }

  const Answer* earlier(const Answer& process) const {
    const auto found = std::ranges::find(before_, process.pid, &Answer::pid);
    return found != before_.end() && found->responded() ? &*found : nullptr;
  }

  /// True if any waits for a completion.
  bool add_threads(const Answer& process, Account& account) const {
    const Answer* const before = earlier(process);
    const bool polls = before != nullptr && record_of(*before, "polls", 0)->word("count") !=
                                                record_of(process, "polls", 0)->word("count");
    bool awaits_completion = polls;
    std::size_t running = 0;
    for (const Record* const thread : records_of(process, "thread")) {
      const std::string_view doing = thread->word("doing");
      std::vector<std::string> events;
      std::string remarks;
      for (const auto& [key, value] : thread->fields) {
        if (key == "for" && std::ranges::count(events, value) == 0) events.push_back(value);
        if (key == "remark" && !value.empty()) remarks = ", although " + value;
      }
      awaits_completion |= std::ranges::count(events, "a completion event") != 0;
      if (thread->number("others") != 0) events.emplace_back("another descriptor");
      running += doing == "running" ? 1 : 0;
      account.is_blocked &= doing != "elsewhere" && thread->number("others") == 0;
      account.lines.push_back(text("thread {} {}", thread->number("id"),
                                   doing == "running"      ? "is running"
                                   : doing == "locked out" ? "waits for a lock or another thread"
                                   : thread->word("for").empty()
                                       ? "sleeps outside RDMA"
                                       : "waits for " + join(events, " or ") + remarks));
    }
    if (polls) account.lines.emplace_back("it keeps polling");
    account.is_blocked &= running <= (polls ? 1 : 0) && !account.lines.empty();
    return awaits_completion;
  }

  std::string describe(const Record& wait, const End& peer) const {
    const std::string_view kind = wait.word("for");
    if (kind == "rts") return "is in SQD, and starts no request until it is in RTS again";
    if (kind == "poll")
      return "has a full send queue, which frees only when a signaled request's completion is "
             "polled";
    const std::string whom =
        peer.wait != nullptr
            ? text("QP {:#x} of {}", peer.wait->number("qp"), title_of(*peer.process))
        : wait.word("peer").empty() ? "any sender"
        : wait.number("peer_qp") == 0
            ? std::string(wait.word("peer"))
            : text("QP {:#x} at {}", wait.number("peer_qp"), wait.word("peer"));
    if (kind == "receive") {
      return text("waits for a receive on {}, which has had none for {:.1f} s", whom,
                  static_cast<double>(wait.number("milliseconds")) / 1e3);
    }
    std::string words =
        text("waits for {} from {}", kind == "answer" ? "an answer" : "a message", whom);
    if (peer.wait != nullptr && peer.wait->word("state") != "RTS")
      words += text(", which is in {}", peer.wait->word("state"));
    if (peer.wait == nullptr && wait.word("path") == "local")
      words += ", which has gone, unless it is another user's or its process is stopped";
    if (!wait.word("remark").empty())
      words += text(", and never sends again: {}", wait.word("remark"));
    return words;
  }

  void add_queue_pairs(const Answer& process, bool awaits_completion, Account& account) const {
    const Answer* const before = earlier(process);
    std::map<std::string_view, std::size_t> counts;
    for (const Record* const wait : records_of(process, "wait")) {
      const Record* const old =
          before != nullptr ? record_of(*before, "wait", wait->number("qp")) : nullptr;
      const bool moves = old == nullptr || old->word("progress") != wait->word("progress");
      const std::string_view kind = moves ? "progress" : wait->word("for");
      if (kind == "nothing" || (kind == "message" && !awaits_completion)) continue;
      const bool needs_peer = kind == "receive" || kind == "answer" || kind == "message";
      const End peer = needs_peer ? peer_of(process, *wait) : End{};
      if (peer.process != nullptr) account.awaited.insert(peer.process);
      // An answer comes by itself, or else an error does.
      account.is_blocked &= !moves && (!needs_peer || peer.process != nullptr) &&
                            (kind != "answer" || !wait->word("remark").empty());
      if (++counts[kind] > most_lines_of_a_kind) continue;
      account.lines.push_back(text("QP {:#x} {}", wait->number("qp"),
                                   moves ? "is moving data" : describe(*wait, peer)));
    }
    for (const auto& [kind, count] : counts) {
      if (count > most_lines_of_a_kind)
        account.lines.push_back(
            text("and so do {} more QPs ({})", count - most_lines_of_a_kind, kind));
    }
  }

  void add_connections(const Answer& process, Account& account) const {
    for (const Record* const connection : records_of(process, "connection")) {
      const std::string_view remote = connection->word("remote");
      if (connection->number("unread") != 0) {
        account.lines.push_back(
            text("it has not read an rdma_cm event of its connection with {}", remote));
      } else if (connection->word("phase") == "connecting") {
        const Answer* const peer = peer_of(*connection);
        if (peer != nullptr) account.awaited.insert(peer);
        account.lines.push_back(text("its connection with {}{} is not established yet", remote,
                                     peer != nullptr ? " of " + title_of(*peer) : ""));
        account.is_blocked = false;  // rdma_cm gives up in the end
      }
    }
  }

  Account account_of(const Answer& process) const {
    if (!process.responded()) return {{"it does not respond, and may be stopped"}, {}, false};
    Account account;
    add_queue_pairs(process, add_threads(process, account), account);
    add_connections(process, account);
    account.is_blocked &= !account.awaited.empty();
    return account;
  }

  /// A process that waits for several is freed by any of them.
  std::string describe_deadlock(std::vector<const Answer*> stuck) {
    const auto is_free = [&](const Answer* process) {
      const Account& account = accounts_[process];
      return !account.is_blocked || std::ranges::any_of(account.awaited, [&](const Answer* other) {
        return std::ranges::count(stuck, other) == 0;
      });
    };
    for (auto free = std::ranges::find_if(stuck, is_free); free != stuck.end();
         free = std::ranges::find_if(stuck, is_free)) {
      stuck.erase(free);
    }
    if (stuck.empty()) return {};
    std::vector<const Answer*> chain{stuck[0]};
    while (std::ranges::count(chain, chain.back()) == 1)
      chain.push_back(*accounts_[chain.back()].awaited.begin());
    std::vector<std::string> titles;
    std::transform(std::ranges::find(chain, chain.back()), chain.end(), std::back_inserter(titles),
                   [](const Answer* process) { return printable(title_of(*process)); });
    return text("deadlock: {}\n", join(titles, " waits for "));
  }

  std::vector<Answer> before_;
  std::vector<Answer> now_;
  std::map<const Answer*, Account> accounts_;
};

}  // namespace

Result<std::string, std::string> explain_waits(const Invocation& invocation) {
  WEFT_TRY(wanted, find_processes(invocation));
  Invocation everybody = invocation;
  everybody.operands.clear();
  std::array<std::vector<Answer>, 2> looks;
  for (std::vector<Answer>& look : looks) {
    if (&look != looks.data()) std::this_thread::sleep_for(span_of_looks);
    WEFT_TRY(contacts, find_processes(everybody));
    look = ask(contacts, {control::list_waits});
  }
  return Inquiry(std::move(looks[0]), std::move(looks[1])).explain(wanted);
}

}  // namespace weft::cli
