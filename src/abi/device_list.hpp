// The structures by which programs know the devices. They last as long as the process.
#pragma once

#include "abi/library.hpp"

namespace weft::abi {

/// Needs the control lock.
ibv_device* face_of(const verbs::Port& port);
/// Nothing unless it has come from ibv_get_device_list.
std::optional<std::uint8_t> index_of(const ibv_device* device);

}  // namespace weft::abi
