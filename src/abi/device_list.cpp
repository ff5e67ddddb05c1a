#include "abi/device_list.hpp"

#include <endian.h>

namespace weft::abi {
namespace {

struct DeviceStorage {
  ibv_device device;
  // Vendor libraries read the pointer that follows, to see whether the device is theirs.
  std::array<void*, 32> zeros;
};

constinit std::array<DeviceStorage, most_devices> known_devices{};

/// Writes only on a change, because other threads read the device without the lock.
ibv_device* fill_in(std::size_t index, const std::string& name, const verbs::Dialect& dialect) {
  ibv_device& device = known_devices[index].device;
  if (device.node_type == dialect.node_type && name == device.name) return &device;
  const auto store = [](auto& field, const std::string& value) {
    field[value.copy(field, sizeof field - 1)] = '\0';
  };
  device.node_type = dialect.node_type;
  device.transport_type = dialect.transport_type;
  store(device.name, name);
  store(device.dev_name, text("uverbs{}", index));
  store(device.dev_path, text("/sys/class/infiniband_verbs/uverbs{}", index));
  store(device.ibdev_path, text("/sys/class/infiniband/{}", name));
  return &device;
}

/// While one is open they stay as they are.
Result<std::vector<ibv_device*>> present_devices() {
  WEFT_TRY(settings, load_settings());
  std::vector<ibv_device*> devices;
  if (library.session != nullptr) {
    for (const verbs::Port& port : library.session->adapter->device().ports)
      devices.push_back(face_of(port));
    return devices;
  }
  WEFT_TRY(names, adapter::names_of_devices(settings));
  for (const std::string& name : names)
    devices.push_back(fill_in(devices.size(), name, adapter::dialect_for(settings)));
  return devices;
}

}  // namespace

ibv_device* face_of(const verbs::Port& port) {
  return fill_in(port.index, port.name, port.dialect);
}

std::optional<std::uint8_t> index_of(const ibv_device* device) {
  for (std::size_t index = 0; index < known_devices.size(); ++index) {
    if (device == &known_devices[index].device) return index;
  }
  return std::nullopt;
}

WEFT_EXPORT ibv_device** ibv_get_device_list(int* num_devices) {
  if (num_devices != nullptr) *num_devices = 0;
  return pointer_or_null(locked("ibv_get_device_list", [&]() -> Result<ibv_device**> {
    WEFT_TRY(devices, present_devices());
    std::erase_if(devices, [](ibv_device* each) { return debug::device_removed(each->name); });
    auto** const list = new ibv_device* [devices.size() + 1] {};
    std::ranges::copy(devices, list);
    if (num_devices != nullptr) *num_devices = static_cast<int>(devices.size());
    return list;
  }));
}

WEFT_EXPORT void ibv_free_device_list(ibv_device** list) { delete[] list; }

WEFT_EXPORT const char* ibv_get_device_name(ibv_device* device) { return device->name; }

/// The kernel knows nothing of this device, so it has no index.
WEFT_EXPORT int ibv_get_device_index(ibv_device* /*device*/) { return -1; }

WEFT_EXPORT __be64 ibv_get_device_guid(ibv_device* device) {
  const Result<std::uint64_t> guid = locked(adapter::host_guid);
  return guid ? htobe64(*guid + index_of(device).value_or(0)) : 0;
}

}  // namespace weft::abi
