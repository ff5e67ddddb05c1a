#include "lab/iproute.hpp"

#include <sys/mman.h>
#include <sys/wait.h>

#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "lab/folder.hpp"
#include "process.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli::lab {

Outcome run_batch(const char* tool, const std::string& lines) {
  if (lines.empty()) return {};
  const auto input = Descriptor::adopt(memfd_create("commands", MFD_CLOEXEC));
  const auto errors = Descriptor::adopt(memfd_create("errors", MFD_CLOEXEC));
  const std::string aim = text("run {}", tool);
  WEFT_CHECK(
      require(input && errors ? pwrite(input->number(), lines.data(), lines.size(), 0) : -1, aim));
  const pid_t child = fork();
  WEFT_CHECK(require(child, aim));
  if (child == 0) {
    dup2(input->number(), STDIN_FILENO);
    dup2(errors->number(), STDERR_FILENO);
    unsetenv("LD_PRELOAD");
    assign({{"PATH", "/usr/sbin:/sbin:/usr/bin:/bin:" + variable("PATH")}, {"LC_ALL", "C"}});
    _exit(become({tool, "-batch", "-"}));
  }
  int ending = 0;
  WEFT_CHECK(require(waitpid(child, &ending, 0), aim));
  if (ending == 0) return {};
  if (WIFEXITED(ending) && WEXITSTATUS(ending) == status::not_found)
    return fail(text("a lab needs '{}'; install iproute2", tool));
  lseek(errors->number(), 0, SEEK_SET);
  const Result<std::string> message = read_rest(*errors);
  return fail(text("{} failed: {}", tool, join(split(message ? *message : "", "\n"), " ")));
}

}  // namespace weft::cli::lab
