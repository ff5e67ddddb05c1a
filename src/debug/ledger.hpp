// Under --check: where each handle came from and where it went, and the findings that cite them.
#pragma once

#include <deque>
#include <set>

#include "abi/handles.hpp"
#include "base/formats/calls.hpp"
#include "debug/journal.hpp"
#include "debug/room.hpp"
#include "debug/stacks.hpp"

namespace weft::debug {

class Ledger : Pinned {
 public:
  struct Moment {
    std::string_view call;
    const Stacks::Stack* stack = nullptr;  // null outside the program's calls
  };
  /// Where a request was posted, and whether its memory is still that function's.
  struct Posting {
    Moment moment;
    Stacks::Return frame;  // empty unless the memory is on the stack
  };
  struct Entry {
    const void* face;
    const char* kind;
    HandleBase* handle;  // null once it is destroyed
    std::uint64_t serial;
    Moment created;
    Moment destroyed;
  };

  Ledger(Stacks& stacks, const Journal& journal) : stacks_(stacks), journal_(journal) {}

  void add(const void* face, HandleBase& handle);
  /// Destroys the handle but keeps its memory for a while. So no new object gets its address, and
  /// the inline functions of verbs.h still find their way from it to us.
  void bury(const void* face, std::unique_ptr<HandleBase> handle);

  const Entry* find(const void* face) const;
  /// The oldest first.
  std::vector<const Entry*> living() const;

  /// Publishes a finding about `face`, unless the same code has earned it before.
  void report(Mistake mistake, const void* face, const std::string& message,
              const void* other = nullptr, const Posting* posting = nullptr);
  Posting posting_of(std::uintptr_t memory);
  /// A finding about a request of the queue `face`. `culprit` names a call that is no verb.
  void report_request(Mistake mistake, const void* face, const std::string& message,
                      const Posting& posting, const char* culprit = nullptr);
  /// The same, for what was never a handle.
  void report_stranger(const char* kind, const std::string& message);

 private:
  struct Free {
    void operator()(void* memory) const { ::operator delete(memory); }
  };
  struct Grave {
    const void* face;
    std::unique_ptr<void, Free> memory;
    std::shared_ptr<void> belongings;  // what the remains still point at
  };

  Moment now();
  void publish(Mistake mistake, const char* kind, const std::string& message,
               std::initializer_list<const Entry*> cited, const Moment& moment,
               const Moment& posted);

  Stacks& stacks_;
  const Journal& journal_;
  std::unordered_map<const void*, Entry> entries_;
  std::deque<Grave> graves_;
  std::uint64_t last_serial_ = 0;
  std::set<std::tuple<Mistake, std::string_view, const void*, const void*, const char*>> reported_;
};

/// "QP 0x1234", or "the protection domain". The handle must be alive.
std::string describe(const Ledger::Entry& entry);

/// The handle as an `H`, or null.
template <class H>
H* as(const Ledger::Entry& entry) {
  return entry.kind == H::name ? static_cast<H*>(entry.handle) : nullptr;
}

}  // namespace weft::debug
