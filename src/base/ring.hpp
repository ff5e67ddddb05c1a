// A queue of variable-length frames in memory shared by one writer and one reader.
//
// A frame starts on a cache line with a stamp that holds its position and size, so a small frame
// crosses between cores as a single line. Neither side trusts the other: each keeps its own
// position, and the worst that scribbling can do is deliver nonsense or stall the ring.
//
// While the reader keeps up, the writer ends each lap early, so that only the first few pages are
// ever touched. The laps grow when the reader falls behind.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

namespace weft {

struct Ring {
  static constexpr std::uint32_t cell_size = 64;
  static constexpr std::uint32_t cell_count = 4096;
  static constexpr std::uint32_t stamp_size = 8;
  static constexpr std::uint32_t largest_frame = 32 * 1024 + 256;

  static constexpr std::uint32_t cells_for(std::uint32_t size) {
    return (stamp_size + size + cell_size - 1) / cell_size;
  }
  std::byte* cell(std::uint32_t position) { return &cells[position % cell_count * cell_size]; }
  static std::atomic_ref<std::uint64_t> stamp_in(std::byte* cell) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(cell));
  }
  std::atomic_ref<std::uint64_t> stamp(std::uint32_t position) { return stamp_in(cell(position)); }
  /// The position is inverted, so that fresh zeroed memory holds no frame. The lowest bit ends the
  /// lap.
  static std::uint64_t stamp_for(std::uint32_t position, std::uint32_t size) {
    return std::uint64_t{~position} << 32 | size << 1;
  }
  /// A bit that the reader may add to the stamp of a frame that it has popped.
  static constexpr std::uint64_t declined = 1U << 31;
  static bool stamped_for(std::uint64_t stamp, std::uint32_t position) {
    return static_cast<std::uint32_t>(stamp >> 32) == ~position;
  }
  static std::uint32_t next_lap(std::uint32_t position) {
    return (position | (cell_count - 1)) + 1;
  }
  static std::uint32_t after(std::uint32_t position, std::uint32_t size, std::uint64_t stamp) {
    return (stamp & 1) != 0 ? next_lap(position) : position + cells_for(size);
  }

  /// Gives `visit` each frame from `position` on, for at most one lap. Returns where they end.
  template <class Visit>
  std::uint32_t for_each_from(std::uint32_t position, Visit visit) {
    for (const std::uint32_t start = position; position - start < cell_count;) {
      const std::uint64_t found = stamp(position).load(std::memory_order_acquire) & ~declined;
      const std::uint64_t size = (stamp_for(position, 0) ^ found) >> 1;
      if (size == 0 || size > largest_frame) break;
      visit(std::span(cell(position) + stamp_size, size));
      position = after(position, size, found);
    }
    return position;
  }

  /// The reader's position, and above it a count of the frames that it has declined.
  alignas(128) std::atomic<std::uint64_t> consumed;
  // A frame that starts near the end runs on into the spare cells, so it is always contiguous.
  alignas(128) std::byte cells[cell_count * cell_size + largest_frame + cell_size];
};

class RingWriter {
 public:
  /// Hears of a range of positions with declined frames, while is_declined() can still tell which.
  using OnDeclined = std::function<void(std::uint32_t from, std::uint32_t to)>;

  explicit RingWriter(Ring& ring, OnDeclined on_declined = {})
      : ring_(ring), on_declined_(std::move(on_declined)) {}

  /// Room for a frame of `size` bytes, at most Ring::largest_frame, or null if the ring is full.
  std::byte* reserve(std::uint32_t size) {
    if (Ring::cells_for(size) >= easy_cells_ && !finds_room(size)) [[unlikely]] {
      return nullptr;
    }
    return cell_ + Ring::stamp_size;
  }

  void publish(std::uint32_t size) {
    const std::uint32_t cells = Ring::cells_for(size);
    if (cells >= easy_cells_) [[unlikely]] {
      return publish_with_care(size);
    }
    easy_cells_ -= cells;
    std::byte* const next_cell = cell_ + cells * Ring::cell_size;
    move_on(Ring::stamp_for(position_, size), position_ + cells, next_cell);
    if (cells == 1) [[likely]] {
      return claim_line(next_cell + lines_claimed_ahead * Ring::cell_size);
    }
    // The next frames are likely to be of the same size.
    for (std::uint32_t line = cells; cells <= most_lines_claimed && line < 2 * cells; ++line)
      claim_line(next_cell + line * Ring::cell_size);
  }
  /// The next frame is likely to be written soon, though the reader is looking at its cell.
  void prepare() const { claim_line(cell_); }

  /// Where the next frame will start.
  std::uint32_t position() const { return position_; }

  /// How far the reader says it has come. A claim outside what was written is ignored.
  std::uint32_t refresh() {
    const std::uint64_t word = ring_.consumed.load(std::memory_order_acquire);
    const auto claimed = static_cast<std::uint32_t>(word);
    if (claimed - consumed_ > position_ - consumed_) [[unlikely]] {
      return consumed_;
    }
    if (word >> 32 != declines_) [[unlikely]] {
      note_declines(word >> 32, claimed);
    }
    return consumed_ = claimed;
  }
  /// The same, as of the last look.
  std::uint32_t consumed() const { return consumed_; }
  void prefetch() const {
    __builtin_prefetch(&ring_.consumed);
    __builtin_prefetch(cell_);
  }
  bool is_declined(std::uint32_t position) const {
    return (ring_.stamp(position).load(std::memory_order_relaxed) & Ring::declined) != 0;
  }

  /// Whether the reader is done with every frame before `position`.
  bool passed(std::uint32_t position) {
    const std::uint32_t behind = position_ - position;
    return position_ - consumed_ <= behind || position_ - refresh() <= behind;
  }

 private:
  /// Any further, and the reader's processor fetches the line back before it is written.
  static constexpr std::uint32_t lines_claimed_ahead = 2;
  /// A longer frame is written by a string instruction, which takes lines without reading them.
  static constexpr std::uint32_t most_lines_claimed = 10;

  // The reader still has the ring's lines from the last lap. Taking one back only when it is
  // written would stall the next post for as long as a line takes to cross between cores.
  static void claim_line(const std::byte* line) {
#if defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
  }
  std::uint32_t free_cells() const { return Ring::cell_count - (position_ - consumed_); }
  // One cell stays free, for move_on() to clear.
  [[gnu::noinline]] bool finds_room(std::uint32_t size) {
    if (free_cells() > Ring::cells_for(size)) return true;
    refresh();
    if (free_cells() > Ring::cells_for(size)) return true;
    lengthen_lap();
    return false;
  }
  void move_on(std::uint64_t stamp, std::uint32_t next, std::byte* next_cell) {
    std::byte* const cell = std::exchange(cell_, next_cell);
    position_ = next;
    // Payload from the last lap could pass for the next stamp.
    if (Ring::stamped_for(Ring::stamp_in(next_cell).load(std::memory_order_relaxed), next))
        [[unlikely]] {
      Ring::stamp_in(next_cell).store(std::uint64_t{next} << 32, std::memory_order_relaxed);
    }
    // Pairs with the acquire load in RingReader::peek.
    Ring::stamp_in(cell).store(stamp, std::memory_order_release);
  }
  [[gnu::noinline]] void publish_with_care(std::uint32_t size) {
    std::uint32_t next = position_ + Ring::cells_for(size);
    const bool ends_lap = next % Ring::cell_count >= lap_cells_ && may_end_lap(size);
    if (ends_lap) next = Ring::next_lap(position_);
    move_on(Ring::stamp_for(position_, size) | (ends_lap ? 1 : 0), next, ring_.cell(next));
    const std::uint32_t offset = next % Ring::cell_count;
    easy_cells_ = std::min(free_cells(), lap_cells_ - std::min(offset, lap_cells_));
    for (std::uint32_t line = 1; ends_lap && line <= lines_claimed_ahead; ++line)
      claim_line(cell_ + line * Ring::cell_size);
  }
  [[gnu::noinline]] void note_declines(std::uint32_t declines, std::uint32_t claimed) {
    declines_ = declines;
    if (on_declined_) on_declined_(consumed_, claimed);
  }
  void lengthen_lap() { lap_cells_ = std::min(2 * lap_cells_, Ring::cell_count); }
  /// The start of the ring must be free, with room for a few more frames like this one.
  bool may_end_lap(std::uint32_t size) {
    const std::uint32_t offset = position_ % Ring::cell_count;
    const std::uint32_t unread = position_ - refresh();
    const bool may = 4 * unread <= offset && 2 * Ring::cells_for(size) <= offset &&
                     offset + Ring::cells_for(size) < Ring::cell_count;
    if (!may) lengthen_lap();
    return may;
  }

  Ring& ring_;
  std::byte* cell_ = ring_.cell(0);
  std::uint32_t position_ = 0;
  /// A frame of fewer cells has room, and does not come to the end of the lap.
  std::uint32_t easy_cells_ = 0;
  std::uint32_t consumed_ = 0;
  std::uint32_t lap_cells_ = 64;
  std::uint32_t declines_ = 0;
  OnDeclined on_declined_;
};

class RingReader {
 public:
  explicit RingReader(Ring& ring) : ring_(ring) {}

  /// The next frame, or an empty span. The writer can still change its bytes.
  std::span<const std::byte> peek() const {
    std::byte* const cell = cell_;
    // Whatever is not this position's stamp comes out as a huge size.
    const std::uint64_t size =
        (empty_stamp_ ^ Ring::stamp_in(cell).load(std::memory_order_acquire)) >> 1;
    if (size > Ring::largest_frame) return {};
    return {cell + Ring::stamp_size, size};
  }

  void pop(std::span<const std::byte> frame) {
    position_ =
        Ring::after(position_, frame.size(), Ring::stamp_in(cell_).load(std::memory_order_relaxed));
    cell_ = ring_.cell(position_);
    empty_stamp_ = Ring::stamp_for(position_, 0);
  }

  void prefetch() const { __builtin_prefetch(cell_); }

  /// Just past the frames that are there now.
  std::uint32_t end() const {
    return ring_.for_each_from(position_, [](std::span<std::byte>) {});
  }
  /// Whether any frame is left that lies before `end`.
  bool has_frames_before(std::uint32_t end) const {
    return static_cast<std::int32_t>(end - position_) > 0 && !peek().empty();
  }

  /// Marks a frame that has been popped and not yet released, for its writer to see.
  void decline(std::span<const std::byte> frame) {
    Ring::stamp_in(const_cast<std::byte*>(frame.data()) - Ring::stamp_size)
        .fetch_or(Ring::declined, std::memory_order_relaxed);
    ++declines_;
  }

  /// Gives the popped frames' cells back to the writer.
  void release() {
    ring_.consumed.store(std::uint64_t{declines_} << 32 | position_, std::memory_order_release);
  }

 private:
  Ring& ring_;
  std::uint32_t position_ = 0;
  std::uint32_t declines_ = 0;
  // Worked out once for each frame, since polls look far more often.
  std::byte* cell_ = ring_.cell(0);
  std::uint64_t empty_stamp_ = Ring::stamp_for(0, 0);
};

}  // namespace weft
