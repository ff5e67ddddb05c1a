// A build tool: weft_manual man|bash|zsh FILE
#include <fstream>
#include <string_view>

#include "manual/manual.hpp"
#include "subcommand.hpp"

int main(int count, char** words) {
  using namespace weft::cli;
  const std::string_view format = count == 3 ? words[1] : "";
  if (format != "man" && format != "bash" && format != "zsh") {
    complain("usage: weft_manual man|bash|zsh FILE");
    return status::bad_usage;
  }
  std::ofstream file(words[2]);
  file << (format == "man"    ? manual::man_page()
           : format == "bash" ? manual::bash_completion()
                              : manual::zsh_completion());
  if (file.flush()) return 0;
  complain("cannot write the document");
  return status::own_failure;
}
