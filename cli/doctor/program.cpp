// Whether a program will pick Weft up. None of its code is run.
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "doctor/executable.hpp"
#include "doctor/probe.hpp"
#include "loader.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli::doctor {
namespace {

namespace fs = std::filesystem;
using Findings = std::vector<Finding>;

constexpr int most_interpreters = 4;  // as in Linux

Finding problem(const char* subject, std::string detail) {
  return {Verdict::problem, subject, std::move(detail)};
}

/// The file that `execvp` would choose, or empty.
std::string locate(const std::string& name) {
  const auto is_file = [](const std::string& path) {
    std::error_code error;
    return fs::is_regular_file(path, error);
  };
  if (name.find('/') != std::string::npos) return is_file(name) ? name : "";
  for (const std::string& folder : split(variable("PATH"), ":")) {
    std::string path = text("{}/{}", folder, name);
    if (is_file(path) && access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

bool is_library(const std::string& path) {
  const std::string name = fs::path(path).filename();
  return name.ends_with(".so") || name.find(".so.") != std::string::npos;
}

/// The program that a "#!" line starts, looking through env(1) and its options.
std::string interpreter_in(const std::string& line) {
  const std::vector<std::string> words = split(line, " \t");
  if (words.empty()) return "/bin/sh";
  if (fs::path(words[0]).filename() != "env") return words[0];
  const auto program = std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
    return !word.starts_with('-') && word.find('=') == std::string::npos;
  });
  return program == words.end() ? words[0] : *program;
}

/// What makes the loader distrust the environment when this user starts the file, or null.
const char* privilege_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return nullptr;
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) return "is setuid";
  if ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) return "is setgid";
  const bool capable = getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
  return capable && getuid() != 0 ? "has file capabilities" : nullptr;
}

/// Lists what the program loads, one library a line. It asks our own loader, not the one that
/// the program names, which could be anything.
Outcome list_libraries(const std::string& loader, const std::string& path,
                       const std::string& folder) {
  return Probe([&]() -> Outcome {
           for (const auto& [name, value] : loader_variables(folder))
             setenv(name, value.c_str(), 1);
           unsetenv("LD_PRELOAD");  // it would list Weft for every program
           setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
           dup2(STDOUT_FILENO, STDERR_FILENO);
           // The real path gives $ORIGIN the value it has when the kernel starts the program.
           std::error_code error;
           execl(loader.c_str(), loader.c_str(), fs::canonical(path, error).c_str(), nullptr);
           return call_failed(loader);
         })
      .finish();
}

Findings judge_libraries(const std::string& listing) {
  Findings findings;
  std::vector<std::string> replaced;
  for (const std::string& line : split(listing, "\n")) {
    if (!line.starts_with('\t')) continue;
    const std::string name = fs::path(line.substr(1, line.find(' ') - 1)).filename();
    if (line.ends_with("not found")) {
      findings.push_back(problem("missing library", text("the loader cannot find {}", name)));
    } else if (name.starts_with("libibverbs") || name.starts_with("librdmacm")) {
      // A renamed copy is loaded too, but Weft's symbols come before its own.
      replaced.push_back(name);
    }
  }
  if (!findings.empty()) return findings;
  if (!replaced.empty()) {
    return {
        {Verdict::ok, "verbs", text("it will use Weft in place of {}", join(replaced, " and "))}};
  }
  return {
      {Verdict::note, "verbs",
       "it does not link them; its children, its plugins and dlopen get Weft, unless "
       "LD_PRELOAD is dropped; ask about a plugin's .so file, or use weft run --require-traffic"}};
}

Findings judge_binary(const std::string& path, const Executable& binary,
                      const std::string& folder) {
  const auto self = inspect("/proc/self/exe");
  if (!self) return {problem("file", call_failed("/proc/self/exe", self.error().value).error)};
  if (binary.architecture != self->architecture) {
    return {problem("architecture", "it is built for another architecture than Weft")};
  }
  if (binary.contains_verbs) {
    return {problem("static verbs", "libibverbs is linked into it; link it with -libverbs")};
  }
  if (binary.interpreter.empty() && !is_library(path)) {
    return {problem("static", "it is statically linked; only its children get Weft")};
  }
  if (!binary.interpreter.empty() &&
      fs::path(binary.interpreter).filename() != fs::path(self->interpreter).filename()) {
    return {problem("C library", text("it uses {}, and Weft needs glibc", binary.interpreter))};
  }
  if (const char* const privilege = privilege_of(path)) {
    return {problem("privileges",
                    text("it {}, so the loader ignores LD_PRELOAD; run a plain copy", privilege))};
  }
  const Outcome listing = list_libraries(self->interpreter, path, folder);
  if (listing) return judge_libraries(*listing);
  return {problem("libraries", join(split(listing.error(), "\n"), "; "))};
}

Findings judge(const std::string& name, const std::string& folder, int interpreters) {
  const std::string path = locate(name);
  if (path.empty()) return {problem("file", text("there is no program '{}'", name))};
  const auto found = inspect(path);
  if (!found) return {problem("file", call_failed(path, found.error().value).error)};
  if (found->format == Executable::Format::other ||
      (access(path.c_str(), X_OK) != 0 && !is_library(path))) {
    return {problem("file", text("{} is not an executable program", path))};
  }
  const bool script = found->format == Executable::Format::script;
  if (script && interpreters == most_interpreters) {
    return {problem("script", text("{} has too many levels of interpreters", path))};
  }
  Findings findings = script ? judge(interpreter_in(found->interpreter), folder, interpreters + 1)
                             : judge_binary(path, *found, folder);
  findings.insert(findings.begin(),
                  script ? Finding{Verdict::note, "script", path + "; its interpreter decides"}
                         : Finding{Verdict::ok, "file", path});
  return findings;
}

}  // namespace

Findings check_program(const std::string& name, const std::string& library_folder) {
  return judge(name, library_folder, 0);
}

}  // namespace weft::cli::doctor
