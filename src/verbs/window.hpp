// Memory windows: remote rights over part of a region, granted and taken back by work requests.
#pragma once

#include "verbs/region.hpp"

namespace weft::verbs {

/// A bind request. It holds keys, since either object can go before the request runs.
struct Binding {
  std::uint32_t window_key;  // with its new low 8 bits
  std::uint32_t region_key;
  std::uint64_t address;
  std::uint64_t length;
  std::uint32_t access;
};

class Window : public Object {
 public:
  Window(Domain& domain, ibv_mw_type type);
  ~Window() override;

  EngineCore* guardian() const override { return &device().engines.first(); }
  std::uint32_t key() const { return grant_.key; }
  /// Null unless it is bound.
  const Region* region() const { return region_.get(); }

  // Both act for a queue pair of `domain`. The errors are explanations.
  static Result<void, std::string> bind(const Binding& binding, const Domain& domain, wire::Qpn qp);
  /// A window is invalidated only through the queue pair that bound it, from either end.
  static Result<void, std::string> invalidate(std::uint32_t key, const Domain& domain,
                                              wire::Qpn through);

 private:
  static Result<Window*, std::string> find(std::uint32_t key, const Domain& domain);
  void unbind();

  Use<Domain> domain_;
  Use<Region> region_;
  ibv_mw_type type_;
  Grant grant_;
};

}  // namespace weft::verbs
