#include "lab/launchers.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "lab/folder.hpp"
#include "lab/hosts.hpp"
#include "process.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli::lab {
namespace {

constexpr int ssh_failure = 255;

Outcome name_hosts_to_mpi(Size size) {
  std::string names;
  std::string slots;
  for (unsigned host = 0; host < size.hosts; ++host) {
    names += host_name(host) + '\n';
    slots += host_name(host) + " slots=1\n";
  }
  WEFT_CHECK(write_file(path_of("hostnames"), names));
  WEFT_CHECK(write_file(path_of("hostfile"), slots));
  const std::vector<Assignment> defaults{
      {"HYDRA_HOST_FILE", path_of("hostnames")},
      {"OMPI_MCA_orte_default_hostfile", path_of("hostfile")},
      {"PRTE_MCA_prte_default_hostfile", path_of("hostfile")},
      {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
      {"PRTE_MCA_rmaps_default_mapping_policy", "node:oversubscribe"},
      // Every host has the same cores, and takes them for its own.
      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
      {"PRTE_MCA_hwloc_default_binding_policy", "none"}};
  for (const auto& [name, value] : defaults) setenv(name, value.c_str(), 0);
  if (size.hosts > std::thread::hardware_concurrency())
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
  return {};
}

Outcome install_programs() {
  const std::filesystem::path programs = path_of("bin");
  std::filesystem::create_directory(programs);
  std::filesystem::create_symlink(std::filesystem::read_symlink("/proc/self/exe"),
                                  programs / "weft");
  assign({{"PATH", text("{}:{}", programs.native(), variable("PATH"))}});
  return write_file(programs / "ssh",
                    text("#!/bin/sh\nexec {}/weft lab ssh \"$@\"\n", programs.native()), 0755);
}

Outcome restore_environment() {
  const Result<std::string> saved = read_file(path_of("environment"));
  WEFT_CHECK(require(saved ? 0 : -1, "read the lab's environment"));
  clearenv();
  for (const std::string& entry : split(*saved, std::string_view("\0", 1))) {
    const std::size_t end = entry.find('=');
    setenv(entry.substr(0, end).c_str(), entry.c_str() + end + 1, 1);
  }
  return {};
}

/// Skips ssh's options. -n is the only one that means anything here.
Outcome take_ssh_options(std::span<const std::string>& words) {
  constexpr std::string_view with_value = "BbcDEeFIiJLlmOoPpQRSWw";
  while (!words.empty() && words[0].starts_with('-')) {
    const std::string& word = words[0];
    const std::size_t valued = word.find_first_of(with_value);
    const std::size_t taken = valued == word.size() - 1 ? 2 : 1;
    if (taken > words.size()) return fail(text("ssh's {} needs a value", word));
    if (valued != word.npos && std::string_view("DLRW").find(word[valued]) != word.npos)
      return fail(text("the lab's ssh forwards no ports, as {} asks", word));
    if (word.find('n') < valued) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    words = words.subspan(taken);
    if (word == "--") break;
  }
  return {};
}

Result<std::vector<std::string>, std::string> log_in(Size size,
                                                     std::span<const std::string> words) {
  WEFT_CHECK(take_ssh_options(words));
  if (words.empty()) return fail(std::string("ssh needs a host"));
  WEFT_TRY(host, find_host(size, words[0].substr(words[0].rfind('@') + 1)));
  words = words.subspan(1);
  WEFT_CHECK(take_ssh_options(words));
  WEFT_CHECK(enter_host(host));
  WEFT_CHECK(restore_environment());
  const std::string shell = access(variable("SHELL").c_str(), X_OK) == 0 ? variable("SHELL") : "sh";
  if (words.empty()) return std::vector{shell};
  return std::vector<std::string>{shell, "-c", join({words.begin(), words.end()}, " ")};
}

}  // namespace

Outcome prepare_launchers(Size size) {
  WEFT_CHECK(name_hosts_to_mpi(size));
  WEFT_CHECK(install_programs());
  std::string environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.append(*entry) += '\0';
  return write_file(path_of("environment"), environment, 0600);
}

int act_as_ssh(Size size, std::span<const std::string> arguments) {
  const auto command = log_in(size, arguments);
  return command ? become(*command) : give_up(command.error(), ssh_failure);
}

}  // namespace weft::cli::lab
