// The holder's side of direct access: copies to and from a peer's memory, as far as it allows.
#pragma once

#include <sys/uio.h>

#include <memory>
#include <optional>

#include "base/mapping.hpp"
#include "link/local/channel.hpp"
#include "link/local/direct_page.hpp"
#include "link/local/frame.hpp"
#include "link/local/line.hpp"

namespace weft::link::local {

/// A PID is not an address space: after exec or reuse it names another program. So each
/// process_vm call starts with a byte of the owner's canary page, which lies at a random address
/// that no other program has mapped. The call then fails before it reaches the data.
/// The kernel checks our right to each call, so the access ends when that right does.
class DirectAccess : Pinned {
 public:
  static Result<std::unique_ptr<DirectAccess>> accept(const Descriptor& socket,
                                                      const Message& grant, const Descriptor& page);
  DirectAccess(pid_t owner, std::uint64_t canary, Mapping page);

  pid_t owner() const { return owner_; }
  /// Nothing is used until we have granted the owner the same trust.
  void enable();

  void map_share(const Message& share, const Descriptor& memfd);

  bool has_views() const { return !views_.empty(); }
  bool covers(const transport::LeasedAccess& access) const { return find(access).has_value(); }
  bool covers_with_shared_pages(const transport::LeasedAccess& access) const {
    if (views_.empty()) return false;
    const std::optional<Permit> permit = find(access);
    return permit && permit->view != nullptr;
  }
  bool use_lease(const transport::LeasedAccess& access, const Segments& local);
  transport::Placed fetch(const Reference& reference, std::uint32_t offset, const Segment& into);

 private:
  /// Our mapping of some of the owner's pages.
  struct View {
    std::uint32_t place;
    std::uint64_t seal;
    std::uint64_t start;
    std::uint64_t length;
    Mapping pages;
  };
  struct Permit {
    const std::atomic<std::uint64_t>* word;
    std::uint64_t seal;
    std::uint64_t address;
    const View* view = nullptr;  // if one holds the whole access
  };

  std::optional<Permit> find(const transport::LeasedAccess& access) const;
  bool is_live(const View& view) const { return page_.shares[view.place].seal.load() == view.seal; }
  bool copy_shared(const Permit& permit, const transport::LeasedAccess& access,
                   const Segments& local);
  transport::Placed read(Permit permit, Segment into);
  transport::Placed read_through_buffer(const Permit& permit, const Segment& into);
  transport::Placed write(const Permit& permit, const Segment& from, bool ends_message);
  template <class Call>
  transport::Placed through_gate(const Permit& permit, iovec scratch, iovec data, Call call);

  pid_t owner_;
  pid_t self_;
  std::uint64_t canary_;
  Mapping mapping_;
  DirectPage& page_;
  /// Our side of a copy: scratch bytes, the data, and the gate's brake.
  iovec* local_;
  std::vector<View> views_;
  bool enabled_ = false;
  bool allowed_ = false;  // process_vm calls work
  std::uint32_t entries_ = 0;
  /// Not initialised, so that only the pages that are used cost memory.
  alignas(word_size) std::array<std::byte, 32768> buffer_;
};

}  // namespace weft::link::local
