// Takes pinned pages out of the way of a call that would drop them. All of it needs the lock.
#pragma once

#include <list>

#include "pin/pin.hpp"

namespace weft::pin {

/// The lock can be released between the steps, since an eviction holds the pages itself.
class Eviction : weft::Pinned {
 public:
  enum class Way {
    move,           // the program's mapping is left as if it were fresh
    copy,           // it is left as it is
    copy_for_good,  // likewise, for a call that cannot fail
  };

  Eviction(Table& table, Span pages, Way way) noexcept;

  /// The call has failed, so the program gets its pages back.
  void undo();
  /// The call has dropped private pages only, so regions go on using the shared ones in place.
  void undo_where_shared();
  /// The call has dropped shared pages only, so the program gets the private ones back.
  void undo_where_private();
  /// What is still aside stays there.
  void finish();

 private:
  struct Piece {
    Piece(Table& table, Span pages) : hold(table, pages, 0, nullptr) {}
    ~Piece() {
      if (as_copied) unmap_pages(*as_copied);
    }
    Pin hold;
    bool copied = false;
    /// A second copy that nobody changes, which tells what traffic has since written to the first.
    std::optional<Span> as_copied;
  };

  void set_aside(Span run, Way way);
  std::optional<Span> copy_aside(Piece& piece, Span run, Way way) const;
  std::optional<Span> clear_of_the_call(std::optional<Span> pages) const;
  /// Gives `visit` each piece's extents that are aside.
  template <class Visit>
  void for_each_aside(Visit visit);
  void give_back(const Piece& piece, const Extent& extent);
  void return_to_original(const Piece& piece, const Extent& extent);

  Table& table_;
  Span pages_;
  std::pmr::list<Piece> pieces_;
};

}  // namespace weft::pin
