// The debugger knows the program's handles as well as the calls do.
#pragma once

#include "abi/library.hpp"

namespace weft::debug {

using namespace abi;

}  // namespace weft::debug
