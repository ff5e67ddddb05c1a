// Counts the instructions that one thread spends in stretches of a program.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <valgrind/callgrind.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <utility>

#include "measure.hpp"

namespace weft::bench {

inline std::string own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

/// Starts a program that inherits `file`. Callgrind does not follow it.
inline pid_t start_program(std::vector<std::string> words, int file) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return start_child([&] {
    require(fcntl(file, F_SETFD, 0) == 0 && execvp(pointers[0], pointers.data()) == 0, pointers[0]);
  });
}

/// Callgrind runs one thread at a time, and slowly, so the library's thread would take the caller
/// for idle and do its work. This leaves the others only the time that the caller has no use for.
inline void put_other_threads_last() {
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(sched_getcpu(), &core);
  const sched_param none{};
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    require(sched_setaffinity(thread, sizeof core, &core) == 0 &&
                (thread == gettid() || sched_setscheduler(thread, SCHED_IDLE, &none) == 0),
            "scheduling a thread");
  }
}

/// Adds what `stretch` executes in this thread to the current sample.
void count(auto stretch) {
  CALLGRIND_TOGGLE_COLLECT;
  stretch();
  CALLGRIND_TOGGLE_COLLECT;
}

/// Ends a sample, which covers so many `operations`. This takes milliseconds.
inline void end_sample(const std::string& name, int operations) {
  const std::string label = name + " " + std::to_string(operations);
  CALLGRIND_DUMP_STATS_AT(label.c_str());
}

/// The instructions per operation of each sample in callgrind's output, by name.
inline std::map<std::string, std::vector<double>> read_samples(std::ifstream output) {
  std::map<std::string, std::vector<double>> samples;
  std::string name;
  double operations = 0;
  for (std::string word; output >> word;) {
    if (word == "Request:") output >> name >> operations;
    if (double total = 0; word == "totals:" && !name.empty() && output >> total) {
      samples[std::exchange(name, {})].push_back(total / operations);
    }
  }
  return samples;
}

/// Runs this program again under callgrind, and prints for each name the lower quartile, the least
/// and the most of its samples. The quartile repeats: another thread often adds work to a sample,
/// but seldom takes any away.
inline void report_instructions(const std::vector<std::string>& arguments) {
  const int file = memfd_create("callgrind", MFD_CLOEXEC);
  require(file >= 0, "memfd_create");
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  std::vector<std::string> command{"valgrind",
                                   "--tool=callgrind",
                                   "--quiet",
                                   "--vgdb=no",
                                   "--collect-atstart=no",
                                   "--combine-dumps=yes",
                                   "--callgrind-out-file=" + path,
                                   own_program()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  await_child(start_program(command, file));
  for (auto& [name, counts] : read_samples(std::ifstream(path))) {
    std::ranges::sort(counts);
    std::printf("%s %.1f %.1f %.1f\n", name.c_str(), counts[counts.size() / 4], counts.front(),
                counts.back());
  }
}

}  // namespace weft::bench
