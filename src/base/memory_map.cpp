#include "base/memory_map.hpp"

#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <charconv>
#include <string_view>

#include "base/text.hpp"

namespace weft {
namespace {

/// Takes a number and the separator behind it.
std::uint64_t take_number(std::string_view& line, int base) {
  std::uint64_t number = 0;
  const char* const end = std::from_chars(line.begin(), line.end(), number, base).ptr;
  line.remove_prefix(std::min<std::size_t>(end - line.begin() + 1, line.size()));
  return number;
}

MappedArea parse_area(std::string_view line) {
  MappedArea area{.start = take_number(line, 16), .end = take_number(line, 16)};
  const std::string_view rights = line.substr(0, 5);
  const auto has = [&](char letter) { return rights.find(letter) != std::string_view::npos; };
  area.protection =
      (has('r') ? PROT_READ : 0) | (has('w') ? PROT_WRITE : 0) | (has('x') ? PROT_EXEC : 0);
  area.shared = has('s');
  line.remove_prefix(rights.size());
  area.offset = take_number(line, 16);
  const std::uint64_t major = take_number(line, 16);
  area.device = makedev(major, take_number(line, 16));
  area.inode = take_number(line, 10);
  area.main_stack = line.ends_with("[stack]");
  return area;
}

}  // namespace

// The process's own folder is empty once its main thread has ended.
Result<Descriptor> open_memory_map() { return open_to_read("/proc/thread-self/maps"); }

Result<std::vector<MappedArea>> read_memory_map(const Descriptor& map) {
  if (lseek(map.number(), 0, SEEK_SET) != 0) return fail_with_errno();
  WEFT_TRY(maps, read_rest(map));
  std::vector<MappedArea> areas;
  for (std::string_view rest = maps; !rest.empty();)
    areas.push_back(parse_area(take_until(rest, "\n")));
  return areas;
}

std::uintptr_t page_size() { return static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace weft
