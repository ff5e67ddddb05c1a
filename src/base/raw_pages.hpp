// munmap and madvise for Weft's own pages, past the C library.
//
// Registration caches overwrite the first bytes of these two functions, libfabric's as it opens a
// domain. Their system calls return into those bytes, so a thread of ours that was inside one would
// crash a program that believes it has no other thread. mmap's lies further in.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>

namespace weft {

inline void raw_munmap(void* pages, std::size_t size) { syscall(SYS_munmap, pages, size); }

inline bool raw_madvise(void* pages, std::size_t size, int advice) {
  return syscall(SYS_madvise, pages, size, long{advice}) == 0;
}

}  // namespace weft
