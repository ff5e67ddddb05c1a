// The files through which a lab's processes find it. They lie in a tmpfs that only the lab sees, so
// nothing outlives it.
#pragma once

#include <optional>
#include <string>

#include "lab/plan.hpp"

namespace weft::cli::lab {

/// Every /proc has this empty folder to mount something on, so none has to be made on a disk.
inline constexpr const char* folder = "/proc/fs/nfsd";

std::string path_of(std::string_view name);
/// `kind` is "net" or "ipc" for a namespace, and "1" or "2" for a labelled stream.
std::string path_of(unsigned host, std::string_view kind);

Outcome write_file(const std::string& path, std::string_view contents, mode_t mode = 0644);

Outcome record_size(Size size);
/// Nothing outside a lab.
std::optional<Size> size_of_this_lab();

/// For the result of a system call. If it was not allowed, the error says how to allow it.
Outcome require(long result, std::string_view aim);

}  // namespace weft::cli::lab
