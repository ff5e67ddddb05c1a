#include "verbs/domains.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "inspect/explain.hpp"
#include "verbs/device.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::verbs {

using inspect::refuse;

void Domain::admit_windows() {
  if (protection_) return protection_->admit_windows();
  if (std::exchange(has_windows_, true)) return;
  Engines& engines = device().engines;
  device().queue_pairs.for_each([&](QueuePair& qp) {
    if (qp.protection() == this) engines.merge(engines.first(), qp.engine());
  });
}

Result<std::unique_ptr<XrcDomain>> XrcDomain::open(Context& context, int file, int flags) {
  // Middleware asks in order to find out.
  if (!context.device().port.dialect.has(IBV_QPT_XRC_RECV)) return fail(EOPNOTSUPP);
  if (file == -1) {
    if ((flags & O_CREAT) == 0) {
      return refuse(EINVAL, "ibv_open_xrcd: a domain without a file needs O_CREAT");
    }
    return std::make_unique<XrcDomain>(context, std::make_shared<Identity>());
  }
  struct stat status {};
  if (fstat(file, &status) != 0) {
    return refuse(EBADF, "ibv_open_xrcd: descriptor {} is not open", file);
  }

  auto& known = context.device().xrc_files;
  std::erase_if(known, [](const auto& entry) { return entry.expired(); });
  for (const auto& entry : known) {
    std::shared_ptr<const Identity> identity = entry.lock();
    if (identity->filesystem != status.st_dev || identity->inode != status.st_ino) continue;
    if ((flags & O_EXCL) != 0) {
      return refuse(EINVAL, "ibv_open_xrcd: O_EXCL is set, and the file has a domain already");
    }
    return std::make_unique<XrcDomain>(context, std::move(identity));
  }
  if ((flags & O_CREAT) == 0) {
    return refuse(EAGAIN,
                  "ibv_open_xrcd: this process has no domain on the file, and O_CREAT is not set; "
                  "Weft cannot share an XRC domain between processes");
  }
  auto identity = std::make_shared<const Identity>(Identity{status.st_dev, status.st_ino});
  known.emplace_back(identity);
  return std::make_unique<XrcDomain>(context, std::move(identity));
}

}  // namespace weft::verbs
