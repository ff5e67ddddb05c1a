// Objects that do little but group others, and address handles.
#pragma once

#include <memory>
#include <optional>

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

/// What names an XRC domain to the processes of a host.
struct XrcFile {
  std::uint64_t filesystem = 0;
  std::uint64_t inode = 0;
  std::uint64_t port = 0;  // a file has a domain of its own on each device

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy misreads the generated comparison.
  friend auto operator<=>(const XrcFile&, const XrcFile&) = default;
};

/// A process has one for each domain that it is part of.
struct XrcIdentity {
  /// None for a domain that only its creator knows.
  std::optional<XrcFile> file;
};

/// A handle on an XRC domain.
class XrcDomain : public Object {
 public:
  XrcDomain(Context& context, std::shared_ptr<const XrcIdentity> identity)
      : Object(context), identity_(std::move(identity)) {}

  const std::shared_ptr<const XrcIdentity>& identity() const { return identity_; }

 private:
  std::shared_ptr<const XrcIdentity> identity_;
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
