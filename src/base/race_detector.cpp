#include "base/race_detector.hpp"

#define WEFT_DETECTOR_CALL(name, symbol, ...) \
  [[gnu::weak, gnu::visibility("default")]] void name(__VA_ARGS__) __asm__(symbol)

namespace weft::race_detector {

WEFT_DETECTOR_CALL(acquire, "__tsan_acquire", const void*);
WEFT_DETECTOR_CALL(release, "__tsan_release", const void*);
WEFT_DETECTOR_CALL(ignore_accesses, "AnnotateIgnoreWritesBegin", const char*, int);
WEFT_DETECTOR_CALL(heed_accesses, "AnnotateIgnoreWritesEnd", const char*, int);
WEFT_DETECTOR_CALL(ignore_orderings, "AnnotateIgnoreSyncBegin", const char*, int);
WEFT_DETECTOR_CALL(heed_orderings, "AnnotateIgnoreSyncEnd", const char*, int);

namespace {

constinit thread_local int hiding_depth = 0;

void tell(void (*ordering)(const void*), const void* token) {
  if (!is_present() || token == nullptr) return;
  heed_orderings("", 0);
  ordering(token);
  ignore_orderings("", 0);
}

}  // namespace

bool is_present() {
#ifdef __SANITIZE_THREAD__
  return false;
#else
  return acquire != nullptr;
#endif
}

void begin_hiding() {
  if (hiding_depth++ != 0) return;
  ignore_accesses("", 0);
  ignore_orderings("", 0);
}

void end_hiding() {
  if (--hiding_depth != 0) return;
  heed_orderings("", 0);
  heed_accesses("", 0);
}

void pass_on(const void* token) { tell(release, token); }
void take_up(const void* token) { tell(acquire, token); }

}  // namespace weft::race_detector
