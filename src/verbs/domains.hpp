// Objects that do little but group others, and address handles.
#pragma once

#include <sys/types.h>

#include <memory>

#include "verbs/object.hpp"
#include "wire/run.hpp"

namespace weft::verbs {

/// A promise by the program that lets hardware skip locks. Weft infers that from the CQs.
class ThreadDomain : public Object {
 public:
  using Object::Object;
};

/// A protection domain, or a parent domain that stands for one.
class Domain : public Object {
 public:
  explicit Domain(Context& context) : Object(context) {}
  Domain(Domain& protection, ThreadDomain* threads)
      : Object(protection.context()), protection_(&protection), threads_(threads) {}

  /// The domain that keys belong to.
  const Domain* protection() const { return protection_ ? protection_->protection() : this; }

  /// Any of its queue pairs can change a window that the others use, so from then on all of them
  /// are in the first engine's group.
  void admit_windows();
  bool has_windows() const { return protection()->has_windows_; }

 private:
  Use<Domain> protection_;
  Use<ThreadDomain> threads_;
  bool has_windows_ = false;
};

/// A handle on an XRC domain. Within one process, handles opened on one file share a domain.
class XrcDomain : public Object {
 public:
  struct Identity {
    dev_t filesystem = 0;
    ino_t inode = 0;
  };

  static Result<std::unique_ptr<XrcDomain>> open(Context& context, int file, int flags);
  XrcDomain(Context& context, std::shared_ptr<const Identity> identity)
      : Object(context), identity_(std::move(identity)) {}

  bool same_as(const XrcDomain& other) const { return identity_ == other.identity_; }

 private:
  std::shared_ptr<const Identity> identity_;
};

class AddressHandle : public Object {
 public:
  AddressHandle(Domain& domain, const wire::Route& route)
      : Object(domain.context()), domain_(&domain), route_(route) {}

  const wire::Route& route() const { return route_; }

 private:
  Use<Domain> domain_;
  wire::Route route_;
};

}  // namespace weft::verbs
