// A region's hold on its pages, which follows them wherever they go. All of it needs the lock.
#pragma once

#include <map>

#include "base/pinned.hpp"
#include "base/segments.hpp"
#include "pin/table.hpp"

namespace weft::pin {

/// While the pages are where they were registered, nothing asks the pin. Afterwards it is the
/// region's backing, and takes the addresses that they had then.
class Pin final : weft::Pinned, public Backing {
 public:
  class Owner {
   public:
    /// When this returns, nobody may reach the pages but through `backing`.
    virtual void on_backing_changed(const Backing* backing) = 0;
    /// These bytes have been used, and the program no longer has their pages at that address.
    virtual void on_stale_use(Span bytes) = 0;

   protected:
    ~Owner() = default;
  };

  /// `protection` is what plain copies need of the pages, and `usual` their backing while nothing
  /// has happened to them. Throws std::bad_alloc.
  Pin(Table& table, Span pages, int protection, const Backing* usual);
  ~Pin();

  void set_owner(Owner& owner) { owner_ = &owner; }
  const Backing* backing() const { return mediates_ ? this : usual_; }
  int protection() const { return protection_; }
  const std::pmr::map<std::uintptr_t, Extent>& extents() const { return extents_; }

  bool read(std::byte* to, const std::byte* address, std::size_t length) const override;
  bool write(std::byte* address, const std::byte* from, std::size_t length) const override;
  std::byte* locate_word(std::byte* address) const override;

  // For the table.
  /// Cuts `extent` in two at the page where `place` lies, and gives the upper part.
  Extent& split(Extent& extent, std::uintptr_t place);
  template <class Change>
  void change(Extent& extent, Change how) {
    unusual_ -= extent.is_usual() ? 0 : 1;
    how(extent);
    unusual_ += extent.is_usual() ? 0 : 1;
  }
  /// Its pages are about to change.
  void begin_mediating() { set_mediating(true); }
  void end_mediating_if_usual() { set_mediating(unusual_ != 0 || lost_); }
  /// There was no memory to keep track of its pages, so every access fails.
  void lose() { lost_ = true; }

 private:
  /// Gives `copy` the extent, the place, the offset and the length of each part of a range.
  template <class Copy>
  bool for_each_part(const std::byte* address, std::size_t length, Copy copy) const;
  void set_mediating(bool mediates);

  Table& table_;
  Owner* owner_ = nullptr;
  const Backing* usual_;
  int protection_;
  bool mediates_ = false;
  bool lost_ = false;
  std::size_t unusual_ = 0;
  std::pmr::map<std::uintptr_t, Extent> extents_;  // by address, with no gap
};

}  // namespace weft::pin
