// `opendir` and every call that takes a `DIR*`, since libc must never see one of ours.
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "abi/sysfs/descriptor.hpp"
#include "abi/sysfs/interpose.hpp"
#include "abi/sysfs/listing.hpp"
#include "base/no_cancel.hpp"

namespace weft::abi::sysfs {
namespace {

static_assert(sizeof(dirent) == sizeof(dirent64), "the 64 variants share the plain ones' code");

DIR* open_folder(Node& node) {
  const NoCancel uninterrupted;
  const int descriptor = open_node(node, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  DIR* const stream = open_listing(node, descriptor);
  const KeepErrno keep;
  if (stream == nullptr) close(descriptor);
  return stream;
}

int read_into(auto next, DIR* stream, dirent* record, dirent** result) {
  Listing* const listing = listing_behind(stream);
  if (listing == nullptr) return next(stream, record, result);
  const dirent* const found = listing->next();
  if (found != nullptr) *record = *found;
  *result = found == nullptr ? nullptr : record;
  return 0;
}

}  // namespace

WEFT_INTERPOSE(DIR*, opendir, const char* path) {
  return route(
      AT_FDCWD, path, [](const char* real) { return with_grafts(WEFT_NEXT(opendir)(real)); },
      open_folder);
}

WEFT_INTERPOSE(DIR*, fdopendir, int descriptor) {
  return route(
      descriptor, "", [&](const char*) { return with_grafts(WEFT_NEXT(fdopendir)(descriptor)); },
      [&](Node& node) { return open_listing(node, descriptor); });
}

WEFT_INTERPOSE(int, closedir, DIR* stream) {
  return listing_behind(stream) != nullptr ? close_listing(stream) : WEFT_NEXT(closedir)(stream);
}

WEFT_INTERPOSE(dirent*, readdir, DIR* stream) {
  Listing* const listing = listing_behind(stream);
  return listing != nullptr ? listing->next() : WEFT_NEXT(readdir)(stream);
}

WEFT_INTERPOSE(dirent*, readdir64, DIR* stream) {
  Listing* const listing = listing_behind(stream);
  return listing != nullptr ? listing->next() : WEFT_NEXT(readdir64)(stream);
}

WEFT_INTERPOSE(int, readdir_r, DIR* stream, dirent* record, dirent** result) {
  return read_into(WEFT_NEXT(readdir_r), stream, record, result);
}

WEFT_INTERPOSE(int, readdir64_r, DIR* stream, dirent* record, dirent** result) {
  return read_into(WEFT_NEXT(readdir64_r), stream, record, result);
}

WEFT_INTERPOSE(int, dirfd, DIR* stream) {
  const Listing* const listing = listing_behind(stream);
  return listing != nullptr ? listing->descriptor : WEFT_NEXT(dirfd)(stream);
}

WEFT_INTERPOSE(long, telldir, DIR* stream) {
  const Listing* const listing = listing_behind(stream);
  return listing != nullptr ? static_cast<long>(listing->position) : WEFT_NEXT(telldir)(stream);
}

WEFT_INTERPOSE(void, seekdir, DIR* stream, long position) {
  Listing* const listing = listing_behind(stream);
  if (listing == nullptr) return WEFT_NEXT(seekdir)(stream, position);
  listing->position = position;
}

WEFT_INTERPOSE(void, rewinddir, DIR* stream) {
  Listing* const listing = listing_behind(stream);
  if (listing == nullptr) return WEFT_NEXT(rewinddir)(stream);
  listing->rewind();
}

}  // namespace weft::abi::sysfs
