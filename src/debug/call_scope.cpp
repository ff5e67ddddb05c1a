// The call that a thread is in: whether a fault fails it, and what the trace shows of it.
#include "base/reserve.hpp"
#include "debug/debugger.hpp"
#include "debug/phrases.hpp"

namespace weft::debug {
namespace {

constinit std::atomic<bool> settings_examined{false};
constinit thread_local const CallScope* innermost = nullptr;

/// Bad settings are left to the call itself, which explains them.
void examine_settings() {
  if (settings_examined) return;
  const Result<Settings, std::string> settings = read_settings();
  if (!settings) return;
  inspect::set_quiet(settings->quiet);
  // A race detector needs the hooks of the data path too.
  if (settings->watches_calls() || race_detector::is_present()) start_debugger(*settings);
  settings_examined = true;
}

/// It says each thing once.
void add_note(std::string& notes, const std::string& note) {
  if (note.empty() ||
      (note[0] != '{' && (", " + notes + ", ").find(", " + note + ", ") != notes.npos))
    return;
  notes += notes.empty() ? note : ", " + note;
}

}  // namespace

void forget_settings() { settings_examined = false; }

CallScope::CallScope(Call call) : call_(call), outer_(std::exchange(innermost, this)) {}

CallScope::~CallScope() {
  if (notes() != nullptr) [[unlikely]] {
    const int error = errno;
    try {
      debugger.load()->tracer->show(call_, notes_);
    } catch (const std::bad_alloc&) {
      // The trace lacks a line.
    }
    errno = error;
  }
  innermost = outer_;
}

const Call* CallScope::current() { return innermost == nullptr ? nullptr : &innermost->call_; }

CallScope::Notes* CallScope::notes() {
  return innermost != nullptr && innermost->notes_.start != Instant{} && watching()
             ? &innermost->notes_
             : nullptr;
}

const Call* CallScope::take_unplaced() {
  return innermost == nullptr || std::exchange(innermost->is_placed_, true) ? nullptr : current();
}

Status CallScope::admit() const {
  const bool starved = call_->role == CallInfo::creates && reserve::heap_is_exhausted();
  if (settings_examined && !watching() && !starved) return {};
  return concluded(abi::locked([&]() -> Status {
    examine_settings();
    if (starved) return inspect::refuse(ENOMEM, "{}: the process is out of memory", call_->name);
    if (!watching()) return {};
    const std::optional<Tracer>& tracer = debugger.load()->tracer;
    if (tracer && tracer->shows(call_)) notes_.start = Clock::now();
    return debugger.load()->admit(call_, "");
  }));
}

Status admit_on(std::string_view device) {
  const Call* const call = CallScope::take_unplaced();
  if (call == nullptr || device.empty()) return {};
  return innermost->concluded(debugger.load()->admit(*call, device));
}

Status admit_on(const HandleBase& handle) {
  // What a call names after it has made something is no argument.
  if (const CallScope::Notes* const notes = CallScope::notes(); notes && notes->results.empty())
    note_argument(phrases::name_of(handle));
  return admit_on(handle.device_name());
}

void note_argument(const std::string& argument) {
  if (CallScope::Notes* const notes = CallScope::notes()) add_note(notes->arguments, argument);
}

void note_result(const std::string& result) {
  if (CallScope::Notes* const notes = CallScope::notes()) add_note(notes->results, result);
}

}  // namespace weft::debug
