#include "debug/sleepers.hpp"

#include <dirent.h>
#include <poll.h>

#include <cinttypes>
#include <cstdio>

#include "base/formats/fault_spec.hpp"
#include "inspect/patience.hpp"

namespace weft::debug {
namespace {

using verbs::CompletionQueue;

constexpr Duration first_pause = Duration{inspect::patience} / 2;
constexpr Duration longest_pause = std::chrono::minutes{1};
constexpr std::uint64_t most_watched = 4096;

std::string contents_of(const std::string& path) {
  Result<std::string> contents = read_file(path);
  return contents ? std::move(*contents) : "";
}

std::vector<int> polled_descriptors(std::uint64_t address, std::uint64_t count) {
  std::vector<pollfd> list(std::min(count, most_watched));
  const auto bytes = std::as_writable_bytes(std::span(list));
  if (!guarded_copy(bytes.data(), reinterpret_cast<std::byte*>(address), bytes.size())) return {};
  std::vector<int> numbers(list.size());
  std::ranges::transform(list, numbers.begin(), &pollfd::fd);
  return numbers;
}

std::vector<int> members_of_epoll(std::uint64_t descriptor) {
  const std::string members = contents_of(text("/proc/self/fdinfo/{}", descriptor));
  std::vector<int> numbers;
  for (std::size_t at = 0; (at = members.find("tfd:", at)) != members.npos; at += 4)
    numbers.push_back(std::atoi(&members[at + 4]));
  return numbers;
}

/// `call` is the text of its file "syscall".
void read_call(const std::string& call, ThreadState& thread) {
  long number = -1;
  std::array<std::uint64_t, 4> words{};
  std::sscanf(call.c_str(), "%ld %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64, &number,
              words.data(), &words[1], &words[2], &words[3]);
  bool polls = number == SYS_ppoll && words[2] == 0;
  bool epolls = number == SYS_epoll_pwait;
#ifdef SYS_poll
  polls |= number == SYS_poll && static_cast<int>(words[2]) < 0;
  epolls |= number == SYS_epoll_wait;
#endif
  epolls &= static_cast<int>(words[3]) < 0;
  if (call.starts_with("running")) {
    thread.doing = ThreadState::running;
  } else if (number == SYS_read) {
    thread.doing = ThreadState::reading;
    thread.descriptors = {static_cast<int>(words[0])};
  } else if (polls || epolls) {
    thread.doing = ThreadState::watching;
    thread.descriptors =
        polls ? polled_descriptors(words[0], words[1]) : members_of_epoll(words[0]);
  } else if (number == SYS_futex && words[3] == 0) {
    thread.doing = ThreadState::locked_out;
  }
}

bool holds_a_message(const CompletionQueue& cq) {
  for (std::uint32_t place = 0; place < cq.size(); ++place) {
    if ((cq.from_oldest(place).wc.opcode & IBV_WC_RECV) != 0) return true;
  }
  return false;
}

/// Whether each of its CQs is empty, and raises an event for whatever comes.
bool is_alert(Session& session, const verbs::CompletionChannel& channel) {
  bool alert = true;
  session.handles.for_each<CqHandle>([&](CqHandle& handle) {
    const CompletionQueue& cq = handle.object();
    if (cq.channel() != &channel) return;
    const verbs::Custody custody(cq);
    alert &= cq.size() == 0 && cq.armed() == CompletionQueue::Armed::for_any;
  });
  return alert;
}

}  // namespace

std::vector<ThreadState> look_at_threads() {
  std::vector<ThreadState> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir("/proc/self/task"), closedir);
  while (const dirent* const entry = listing ? readdir(listing.get()) : nullptr) {
    const auto id = static_cast<pid_t>(parse_number(entry->d_name).value_or(0));
    const std::string folder = text("/proc/self/task/{}/", id);
    const std::string status = id != 0 ? contents_of(folder + "status") : "";
    constexpr std::string_view sleeps = "\nvoluntary_ctxt_switches:";
    const std::size_t count = status.find(sleeps);
    if (count == status.npos || (status.starts_with("Name:\tweft") && id != getpid())) continue;
    threads.push_back({id,
                       ThreadState::elsewhere,
                       {},
                       std::strtoull(&status[count + sleeps.size()], nullptr, 10)});
    read_call(contents_of(folder + "syscall"), threads.back());
  }
  return threads;
}

std::string explain_deafness(Session& session, const verbs::CompletionChannel& channel) {
  using Armed = CompletionQueue::Armed;
  bool any_armed = false;
  std::string of_a_message;
  std::string of_any;
  session.handles.for_each<CqHandle>([&](CqHandle& handle) {
    const CompletionQueue& cq = handle.object();
    if (cq.channel() != &channel) return;
    const verbs::Custody custody(cq);
    any_armed |= cq.armed() != Armed::no;
    if (cq.size() == 0) return;
    const ibv_wc& oldest = cq.from_oldest(0).wc;
    of_any = text(
        "a CQ holds {} completion{}, from wr_id {:#x} of QP {:#x} on, and {}", cq.size(),
        cq.size() == 1 ? "" : "s", oldest.wr_id, oldest.qp_num,
        cq.armed() == Armed::no
            ? "is not armed. Call ibv_req_notify_cq first, and again after each event"
        : cq.armed() == Armed::for_solicited
            ? "is armed with solicited_only. Pass 0, or send with IBV_SEND_SOLICITED"
            : "no event comes for what is there already. After arming, poll until it is empty");
    if (holds_a_message(cq)) of_a_message = of_any;
  });
  // Programs leave the completions of sends for later, while they wait for something else.
  return !of_a_message.empty() || any_armed ? of_a_message : of_any;
}

SleeperWatch::SleeperWatch(Session& session)
    : session_(session), timer_(session.adapter->reactor().timers(), [this] { look(); }) {}

void SleeperWatch::note_sleeper() {
  has_news_.store(true, std::memory_order_relaxed);
  if (is_on_.load(std::memory_order_relaxed) || is_on_.exchange(true)) return;
  // The errand is dropped with the reactor, if the session ends first.
  session_.adapter->reactor().defer([this] { timer_.start(pause_ = first_pause); });
}

void SleeperWatch::look() {
  is_on_ = false;
  pause_ = has_news_.exchange(false) ? first_pause : std::min(2 * pause_, longest_pause);
  std::optional<std::vector<ThreadState>> threads;
  const auto before = std::exchange(suspects_, {});
  bool goes_on = false;
  session_.handles.for_each<abi::ChannelHandle>([&](abi::ChannelHandle& handle) {
    verbs::CompletionChannel& channel = handle.object();
    if (is_alert(session_, channel)) return;
    if (!threads) threads = look_at_threads();
    for (const ThreadState& thread : *threads) {
      if (thread.doing != ThreadState::reading ||
          thread.descriptors[0] != channel.events().descriptor())
        continue;
      const std::string cause = explain_deafness(session_, channel);
      goes_on = true;
      if (cause.empty()) continue;
      const auto known = before.find(thread.id);
      const bool is_same_sleep = known != before.end() && known->second.first == thread.sleeps;
      suspects_[thread.id] = {thread.sleeps, is_same_sleep};
      if (!is_same_sleep) pause_ = first_pause;
      if (is_same_sleep && !known->second.second)
        inspect::explain("thread {} sleeps on in ibv_get_cq_event: {}", thread.id, cause);
    }
  });
  if (goes_on && !is_on_.exchange(true)) timer_.start(pause_);
}

}  // namespace weft::debug
