// The names of verbs constants as a program spells them, for explanations.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <cstring>
#include <string>

namespace weft::verbs {

/// A C program may have put any number in an enum, which C++ must not load as the enum.
template <class Enum>
std::uint32_t raw_value(const Enum& field) {
  static_assert(sizeof field == sizeof(std::uint32_t));
  std::uint32_t value = 0;
  std::memcpy(&value, &field, sizeof value);
  return value;
}

std::string name_of_opcode(std::uint32_t opcode);
const char* name_of(ibv_qp_state state);
const char* name_of(ibv_wc_status status);
const char* name_of_type(ibv_qp_type type);
/// The IBV_QP_* attributes in `mask`.
std::string names_of_attributes(int mask);

}  // namespace weft::verbs
