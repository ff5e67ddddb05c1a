// One end of a random walk's connection. It does as it is told; the model is the walker's.
#pragma once

#include "harness/dialer.hpp"
#include "walk_memory.hpp"

namespace suite {

struct Request {
  enum Kind { send, write, write_with_immediate, read, fetch_add, compare_swap, kind_count };
  enum Flaw { none, bad_lkey, stale_rkey, past_the_end, no_right, misaligned, short_receive };

  Kind kind;
  Flaw flaw;
  std::uint32_t size;
  std::uint32_t offset;   ///< in the peer's window
  std::uint32_t pattern;  ///< also the immediate data, and the operand of an atomic
  std::uint64_t guess;    ///< of a compare-and-swap
  unsigned send_flags;

  bool fetches() const { return kind >= read; }
  bool needs_receive() const { return kind == send || kind == write_with_immediate; }
};

/// Requests that are posted together. Each has the slot and the wr_id of its place.
struct Burst {
  static constexpr std::size_t longest = 10;
  static constexpr std::size_t slot_size = 160 * kib;

  std::array<Request, longest> requests;
  std::size_t count;
};

/// The completions of one queue, with a digest of what each one's slot holds.
struct Completions {
  std::array<ibv_wc, Burst::longest> list;
  std::array<std::uint64_t, Burst::longest> digests;
  std::size_t count;
};

/// A window, as its peer names it.
struct Target {
  Buffer window;
  std::uint32_t stale_key;
  std::uint32_t powerless_key;
};

class WalkEnd : public Node {
 public:
  static constexpr std::size_t window_size = 256 * kib;
  /// Memory that lies around the window, and that no key covers.
  static constexpr std::size_t margin = 4 * kib + 64;
  static constexpr std::size_t memory_size = window_size + 2 * margin;
  static constexpr QpOptions options{.depth = 16, .timeout = 18, .reads = 4};

  WalkEnd() { renew_key(); }
  ~WalkEnd() { hang_up(); }

  void hang_up();
  /// Gives the address of a queue pair in RESET: the old one if `reuse`, or else a new one. What
  /// was outstanding is abandoned.
  Address start_over(bool reuse);
  /// Deregisters the window and registers it again.
  void renew_key();
  Target target() const { return {window_, stale_key_, powerless_.rkey}; }

  void post_receives(const Burst& burst);
  /// Posts the burst, with a refused request or a fork here and there.
  void post_all(const Burst& burst, const Target& target, unsigned seed);
  /// Also waits for its last completion.
  Completions perform_all(const Burst& burst, const Target& target, unsigned seed);
  /// Waits for the receives that `post_receives` made.
  Completions take_receives();

  std::optional<Dialer> iwarp_dialer;
  WalkMemory memory{memory_size};

 private:
  Buffer slot(std::size_t index) const { return slots_.after(index * Burst::slot_size); }
  Work work_for(const Request& request, std::size_t index, const Target& target) const;
  void post_refused(std::uint64_t choice) const;

  Buffer slots_ = buffer(Burst::longest * Burst::slot_size, IBV_ACCESS_LOCAL_WRITE);
  Buffer powerless_ = enroll(memory.bytes().first(64), IBV_ACCESS_LOCAL_WRITE);
  Buffer window_;
  std::uint32_t stale_key_ = 0;
  Burst expected_{};
};

}  // namespace suite
