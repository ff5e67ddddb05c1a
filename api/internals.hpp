// The library's way past the private members of public types, and owners for C objects.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "weft/plumbing/unique_fd.hpp"
#include "weft/work.hpp"

namespace weft::inline v1::detail {

template <auto Destroy>
struct Destroyer {
  void operator()(auto* object) const { Destroy(object); }
};
template <class Object, auto Destroy>
using Owned = std::unique_ptr<Object, Destroyer<Destroy>>;

/// For a call that has just failed and set errno. Some providers forget to.
[[gnu::cold]] inline Failure<Error> fail_with_errno(const char* call, const char* detail = "") {
  return fail(call, errno != 0 ? errno : EIO, detail);
}

/// Takes the result of the system call `call`.
inline Status adopt(UniqueFd& owner, const char* call, int number) {
  if (number < 0) return fail_with_errno(call);
  owner = UniqueFd(number);
  return {};
}

/// For a call that returns an errno value, or in some providers -1.
inline Status check(const char* call, int outcome, const char* detail = "") {
  if (outcome == 0) return {};
  return outcome > 0 ? fail(call, outcome, detail) : fail_with_errno(call, detail);
}

/// Destroys `object` now, or keeps it and says why not.
template <class Object, auto Destroy>
Status destroy(const char* call, Owned<Object, Destroy>& object) {
  if (!object) return {};
  Object* const raw = object.release();
  const Status status = check(call, Destroy(raw));
  if (!status) object.reset(raw);
  return status;
}

Status make_nonblocking(int descriptor);
/// False if the deadline came first.
bool wait_readable(int descriptor, Deadline deadline);

struct Internals {
  template <class State>
  static const std::shared_ptr<State>& shared(const Handle<State>& handle) {
    return handle.state_;
  }
  template <class State>
  static State& state(const Handle<State>& handle) {
    return *handle.state_;
  }
  /// A second handle to the same object, by which a child keeps it alive.
  template <class Owner>
  static Owner share(const Owner& handle) {
    return Owner(shared(handle));
  }

  static Block* block(const Hold& hold) { return hold.block_; }
  template <class Holder>
  static Holder whole(Block& block) {
    return Holder(&block, block.base, block.capacity);
  }
  static void set_size(Buffer& buffer, std::size_t size) { buffer.size_ = size; }

  static Buffer* buffer(const Sink& sink) { return sink.buffer_; }
  static std::span<const Slice> slices(const Sink& sink) { return sink.slices_; }
  static const Sink& memory(const Source& source) { return source; }
  static std::span<const std::byte> copied(const Source& source) { return source.copied_; }

  static void begin(Completion& completion, Operation operation, Ticket ticket, std::uint64_t tag,
                    std::uint32_t size) {
    completion.operation_ = operation;
    completion.ticket_ = ticket;
    completion.tag_ = tag;
    completion.size_ = size;
    completion.error_.code = 0;
    completion.extra_ = Completion::Extra::none;
  }
  /// Field by field, since wide loads of what was just stored in narrow pieces stall.
  static void hand_over(Completion& from, Completion& to, void* context) {
    to.buffer_ = std::move(from.buffer_);
    to.error_ = from ? Error() : from.error_;
    to.ticket_ = from.ticket_;
    to.tag_ = from.tag_;
    to.context_ = context;
    to.size_ = from.size_;
    to.word_ = from.word_;
    to.operation_ = from.operation_;
    to.extra_ = from.extra_;
    if (from.is_datagram_) {
      to.source_queue_pair_ = from.source_queue_pair_;
      to.source_lid_ = from.source_lid_;
      to.has_route_header_ = from.has_route_header_;
    }
    to.is_datagram_ = from.is_datagram_;
  }
  static void set_error(Completion& completion, const Error& error) {
    completion.error_ = error;
    completion.size_ = 0;
  }
  static Completion failed(const Error& error) {
    Completion completion;
    completion.error_ = error;
    return completion;
  }

  static void set_received(Completion& completion, std::uint32_t size) {
    // The buffer is the only piece, so it has room for all; without one the size is 0.
    completion.size_ = completion.buffer_.size_ = size;
  }
  /// Copies what a successful receive reports. The first `header` bytes are not the message's.
  static void set_arrival(Completion& completion, const ibv_wc& entry, std::uint32_t header) {
    completion.size_ = entry.byte_len - header;
    if ((entry.wc_flags & IBV_WC_WITH_IMM) != 0) {
      completion.extra_ = Completion::Extra::immediate;
      completion.word_ = ntohl(entry.imm_data);
    } else if ((entry.wc_flags & IBV_WC_WITH_INV) != 0) {
      completion.extra_ = Completion::Extra::invalidated;
      completion.word_ = entry.invalidated_rkey;
    }
    Buffer& buffer = completion.buffer_;
    if (entry.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      completion.operation_ = Operation::written;
      buffer.size_ = 0;
    } else if (buffer) {
      buffer.size_ = std::min<std::size_t>(buffer.size_, entry.byte_len) - header;
      buffer.data_ += header;
    }
    completion.is_datagram_ = header != 0;
    if (header == 0) return;
    completion.source_queue_pair_ = entry.src_qp;
    completion.source_lid_ = entry.slid;
    completion.has_route_header_ = (entry.wc_flags & IBV_WC_GRH) != 0;
  }

  /// The fields of a datagram's completion that name its sender.
  static std::optional<ibv_wc> sender(const Completion& completion) {
    if (!completion || !completion.is_datagram_ || !completion.buffer_) return std::nullopt;
    ibv_wc entry{};
    entry.src_qp = completion.source_queue_pair_;
    entry.slid = completion.source_lid_;
    entry.wc_flags = completion.has_route_header_ ? IBV_WC_GRH : 0;
    return entry;
  }
  static const Buffer& buffer(const Completion& completion) { return completion.buffer_; }
};

}  // namespace weft::inline v1::detail
