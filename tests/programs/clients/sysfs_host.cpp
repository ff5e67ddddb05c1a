// Uses the sysfs view in the situations that are hardest for an interposed call.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr const char* attribute = "/sys/class/infiniband/weft0/node_type";

bool view_works() {
  DIR* const folder = opendir("/sys/class/infiniband");
  if (folder == nullptr) return false;
  bool listed = false;
  while (const dirent* entry = readdir(folder))
    listed |= std::string_view(entry->d_name) == "weft0";
  closedir(folder);

  std::array<char, 16> content{};
  const int file = open(attribute, O_RDONLY);
  const bool filled = read(file, content.data(), content.size() - 1) > 0;
  close(file);
  return listed && filled && std::string_view(content.data()) == "1: CA\n";
}

// The loader runs this before the constructors of every library.
bool worked_early = false;
void try_early(int /*count*/, char** /*words*/, char** /*environment*/) {
  worked_early = view_works();
}
[[gnu::section(".preinit_array"), gnu::used]] void (*early_hook)(int, char**, char**) = try_early;

bool works_in_a_child() {
  const pid_t child = fork();
  if (child == 0) _exit(view_works() ? 0 : 1);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

bool works_among_threads_and_forks() {
  std::atomic<bool> good = true;
  std::atomic<bool> done = false;
  std::vector<std::thread> readers(4);
  for (std::thread& reader : readers) {
    reader = std::thread([&] {
      while (!done) {
        if (!view_works()) good = false;
      }
    });
  }
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // The sanitizers' own allocators do not survive a fork among busy threads.
  for (int round = 0; round < 50; ++round) {
    if (!works_in_a_child()) good = false;
  }
#endif
  for (int round = 0; round < 50; ++round) {
    if (!view_works()) good = false;
  }
  done = true;
  for (std::thread& reader : readers) reader.join();
  return good && works_in_a_child();
}

/// With a cancellation pending, work in the view finishes and libc's `open` still acts on it.
bool cancellation_passes_through() {
  const auto body = [](void* reached) -> void* {
    pthread_cancel(pthread_self());
    DIR* const folder = opendir("/sys/class/infiniband");
    *static_cast<bool*>(reached) = folder != nullptr && closedir(folder) == 0;
    open("/dev/null", O_RDONLY);
    return nullptr;
  };
  bool reached = false;
  pthread_t thread{};
  void* ending = nullptr;
  return pthread_create(&thread, nullptr, body, &reached) == 0 &&
         pthread_join(thread, &ending) == 0 && ending == PTHREAD_CANCELED && reached;
}

void report(const char* what, bool good) { std::printf("%s: %s\n", what, good ? "ok" : "FAILED"); }

}  // namespace

int main() {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  report("before constructors", worked_early);
  report("threads and forks", works_among_threads_and_forks());
  report("cancellation", cancellation_passes_through());
}
