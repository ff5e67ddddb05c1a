// Memory regions, and the device memory that some of them cover.
#pragma once

#include "base/mapping.hpp"
#include "pin/pin.hpp"
#include "verbs/domains.hpp"
#include "verbs/keys.hpp"

namespace weft::verbs {

class DeviceMemory : public Object {
 public:
  static Result<std::unique_ptr<DeviceMemory>> allocate(Context& context, std::size_t length);
  DeviceMemory(Context& context, std::size_t length);
  ~DeviceMemory() override;

  /// Null unless the whole range is inside.
  std::byte* at(std::uint64_t offset, std::size_t length) const {
    return offset <= length_ && length <= length_ - offset ? &bytes_[offset] : nullptr;
  }

 private:
  std::size_t length_;
  LazyArray<std::byte> bytes_;
};

class Region : public Object, pin::Pin::Owner {
 public:
  struct Range {
    void* memory;
    std::uint64_t length;
    std::uint64_t iova;
    std::uint32_t access;
    bool in_file = false;  // which could be cut short
  };

  /// Checks a range of host memory and faults it in, which can take long and needs no lock. The
  /// answer is the backing that it is to have.
  static Result<const Backing*> examine(const Range& range, const char* call);

  static Result<std::unique_ptr<Region>> over_device_memory(Domain& domain, DeviceMemory& memory,
                                                            std::uint64_t offset,
                                                            std::size_t length,
                                                            std::uint32_t access);
  static std::unique_ptr<Region> over_nothing(Domain& domain);

  Region(Domain& domain, const Range& range, const Backing* backing,
         DeviceMemory* memory = nullptr);
  ~Region() override;

  /// Pages that are kept need no examining, and need no longer be at their address.
  bool keeps_pages(const Range& range, bool translated) const;
  /// Keeps the key. On failure the region is unchanged.
  Status reregister(Domain& domain, const Range& range, const Backing* backing, bool translated);
  /// Why reregister() would fail.
  Status check_changeable() const;

  /// The pages of an on-demand region that a prefetch names.
  static Result<Segment> locate_for_prefetch(const Domain& domain, const ibv_sge& part, bool write);

  /// Windows are bound to it from their engine.
  EngineCore* guardian() const override {
    return domain_->has_windows() ? &device().engines.first() : nullptr;
  }
  /// Its key is the rkey.
  const Grant& grant() const { return grant_; }
  std::uint32_t lkey() const { return local_grant_ ? local_grant_->key : grant_.key; }
  bool is_null() const { return !pin_ && grant_.backing == no_memory; }
  /// Whether an adapter would have locked its pages in memory.
  bool pins_pages() const { return pin_ != nullptr; }
  const Range& range() const { return range_; }
  Domain& domain() const { return *domain_; }

 private:
  bool is_host_memory() const { return !device_memory_ && grant_.backing != no_memory; }
  void describe(const Backing* backing);
  /// Null for memory that an adapter would not pin.
  std::unique_ptr<pin::Pin> make_pin(const Range& range, const Backing* backing) const;
  void on_backing_changed(const Backing* backing) override;
  void on_stale_use(pin::Span bytes) override;

  Use<Domain> domain_;
  Use<DeviceMemory> device_memory_;
  Range range_;
  std::unique_ptr<pin::Pin> pin_;
  Grant grant_;
  std::unique_ptr<Grant> local_grant_;  // only while the key table tells keys apart
};

}  // namespace weft::verbs
