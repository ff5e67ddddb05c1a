// Entry points that exist so that programs load, and that refuse. They look at no argument, so
// one definition suits any signature; a file that uses these must not see the real declarations.
#pragma once

#include <cerrno>

#define WEFT_REFUSAL(type, name, value)                           \
  extern "C" __attribute__((visibility("default"))) type name() { \
    errno = EOPNOTSUPP;                                           \
    return value;                                                 \
  }

#define WEFT_REFUSE_WITH_ERRNO(name) WEFT_REFUSAL(int, name, EOPNOTSUPP)
#define WEFT_REFUSE_WITH_MINUS_ONE(name) WEFT_REFUSAL(long, name, -1)
#define WEFT_REFUSE_WITH_NULL(name) WEFT_REFUSAL(void*, name, nullptr)
#define WEFT_IGNORE(name) \
  extern "C" __attribute__((visibility("default"))) void name() {}
