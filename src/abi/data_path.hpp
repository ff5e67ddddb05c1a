// How a post or a poll finds its object and its lock.
//
// In an ordinary run it goes by the handle's shortcut, and takes only its engine's lock. Under
// --check or a fault, and with a handle that is not live, it is a WatchedCall.
#pragma once

#include "abi/verbs_handles.hpp"

namespace weft::abi {

template <class H>
const Shortcut<typename H::ObjectType>& shortcut_of(const typename H::FaceType* face) {
  return reinterpret_cast<const typename H::StorageType*>(face)->shortcut;
}

/// Null unless the call can go the ordinary way.
template <class H>
typename H::ObjectType* unwatched(const typename H::FaceType* face) {
  const Session* const session = library.unwatched.load(std::memory_order_relaxed);
  if (session == nullptr || shortcut_of<H>(face).session != session) [[unlikely]] {
    return nullptr;
  }
  return shortcut_of<H>(face).object;
}

/// Null, with an explanation, unless the handle is live. Needs the control lock.
template <class H>
typename H::ObjectType* looked_up(const typename H::FaceType* face) {
  H* const handle =
      library.session != nullptr ? library.session->handles.find_quickly<H>(face) : nullptr;
  if (handle != nullptr) return &handle->object();
  refuse_handle(face, H::name);
  return nullptr;
}

/// Holds the control lock, which is every engine's if the handle is live.
template <class H>
class WatchedCall : Pinned {
 public:
  WatchedCall(Call call, const typename H::FaceType* face)
      : scope_(call), error_(errno_or_zero(scope_.admit())), held_(library.locks.control) {
    if (error_ == 0) object_ = looked_up<H>(face);
    if (error_ == 0 && object_ == nullptr) error_ = EINVAL;
    if (error_ == 0 && debug::watching())
      error_ = errno_or_zero(debug::admit_on(object_->port().name));
  }

  /// Unless this is 0 there is no object.
  int error() const { return error_; }
  /// Tells the trace, and gives it back.
  int conclude(int error) const {
    scope_.conclude(error);
    return error;
  }
  typename H::ObjectType& object() const { return *object_; }

 private:
  debug::CallScope scope_;
  int error_;
  Lock held_;
  typename H::ObjectType* object_ = nullptr;
};

}  // namespace weft::abi
