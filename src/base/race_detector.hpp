// What a program's ThreadSanitizer is told about the adapter.
//
// It would see our calls of the C library but not our lock, and so find races that are none. If it
// saw the lock, any two verbs would order their threads, and hide races that are real. So all that
// happens under the lock is hidden, as an adapter's work is, and the only orderings that it learns
// are those which verbs promise. A library that is built with the sanitizer hides nothing.
#pragma once

namespace weft::race_detector {

bool is_present();

// These nest, and need a detector.
void begin_hiding();
void end_hiding();

// Under the lock: what a thread did before it passed `token` on comes before what another does
// after taking it up.
void pass_on(const void* token);
void take_up(const void* token);

}  // namespace weft::race_detector
