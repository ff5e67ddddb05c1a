#include "../cm/calls.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_FORWARD(type, name, parameters, arguments)                           \
  extern "C" __attribute__((visibility("default"))) type rdma_##name parameters { \
    return weft_rdmacm_calls.name arguments;                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

WEFT_RDMACM_CALLS(WEFT_FORWARD)
