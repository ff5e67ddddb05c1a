// The C structures that programs hold, and the objects behind them.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "inspect/explain.hpp"
#include "verbs/object.hpp"
#include "verbs/port.hpp"

namespace weft::abi {

struct Session;

/// Lies behind a structure that posts and polls come by, and takes them to its object without a
/// lock.
template <class Object>
struct Shortcut {
  const Session* session;  // null once it has been destroyed
  Object* object;
};

struct HandleBase : Pinned {
  virtual ~HandleBase() = default;
  virtual void set_session(const Session* /*session*/) {}
  /// Empty if it belongs to none.
  virtual std::string_view device_name() const {
    return owned ? std::string_view(owned->port().name) : "";
  }

  const char* kind = nullptr;  // compared by address
  std::uint32_t number = 0;
  /// Null for the handles that have no verbs object. Shared only by ibv_open_qp.
  std::shared_ptr<verbs::Object> owned;
};

/// `Storage` begins with the structure that the program sees.
template <class Face, class Object, class Storage = Face>
struct Handle : HandleBase {
  using FaceType = Face;
  using ObjectType = Object;
  using StorageType = Storage;

  Face* face() { return reinterpret_cast<Face*>(&storage); }
  Object& object() const { return static_cast<Object&>(*owned); }
  void set_session(const Session* session) override {
    if constexpr (requires { storage.shortcut; }) storage.shortcut = {session, &object()};
  }

  Storage storage{};
};

/// Every handle that the program holds. A pointer is looked up before it is followed, so a stale
/// or invented one gives an error. It changes under the control lock and that of the events, so
/// either is enough for finding.
class HandleTable {
 public:
  template <class H>
  H& add(std::unique_ptr<H> handle) {
    H& added = *handle;
    added.kind = H::name;
    insert(added.face(), std::move(handle));
    if constexpr (requires { added.face()->handle; }) added.face()->handle = added.number;
    return added;
  }

  /// Gives a new verbs object its handle.
  template <class H>
  Result<H*> adopt(ibv_context* context, std::shared_ptr<typename H::ObjectType> object) {
    if (counts_[H::name] == most_of_a_kind) {
      return inspect::refuse(ENOMEM, "the process has reached the limit of {} for each {}",
                             most_of_a_kind, H::name);
    }
    auto handle = std::make_unique<H>();
    handle->face()->context = context;
    if (object->face == nullptr) object->face = handle->face();
    handle->owned = std::move(object);
    return &add(std::move(handle));
  }

  template <class H>
  H* find(const typename H::FaceType* face) const {
    const auto found = by_face_.find(face);
    if (found == by_face_.end() || found->second->kind != H::name) return nullptr;
    if constexpr (requires { face->handle; }) {
      if (face->handle != found->second->number) return nullptr;
    }
    return static_cast<H*>(found->second.get());
  }

  /// For watched posts and polls, which reach us through the structure and so have followed it
  /// already.
  template <class H>
  H* find_quickly(const typename H::FaceType* face) const {
    const std::uint32_t number = face->handle;
    if (number >= by_number_.size()) return nullptr;
    const Numbered& entry = by_number_[number];
    return entry.face == face ? static_cast<H*>(entry.handle) : nullptr;
  }

  template <class H>
  std::uint32_t count() const {
    const auto found = counts_.find(H::name);
    return found == counts_.end() ? 0 : found->second;
  }

  void remove(const void* face);
  /// Destroys all the objects of a context, children first.
  void remove_all_in(const verbs::Context& context);

  template <class H, class Visit>
  void for_each(Visit visit) const {
    for (const Numbered& entry : by_number_) {
      if (entry.handle != nullptr && entry.handle->kind == H::name)
        visit(static_cast<H&>(*entry.handle));
    }
  }

 private:
  static const std::uint32_t most_of_a_kind;

  struct Numbered {
    const void* face = nullptr;
    HandleBase* handle = nullptr;
  };

  void insert(const void* face, std::unique_ptr<HandleBase> handle);

  std::vector<Numbered> by_number_;
  std::vector<std::uint32_t> free_numbers_;
  std::unordered_map<const void*, std::unique_ptr<HandleBase>> by_face_;
  std::unordered_map<const char*, std::uint32_t> counts_;
};

}  // namespace weft::abi
