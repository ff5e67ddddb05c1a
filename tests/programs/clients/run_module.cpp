// Runs a program that was built as a module, so that its libraries arrive by dlopen.
#include <dlfcn.h>

#include <cstdio>

int main(int count, char** words) {
  void* const module = count == 2 ? dlopen(words[1], RTLD_NOW) : nullptr;
  void* const entry = module != nullptr ? dlsym(module, "main") : nullptr;
  if (entry != nullptr) return reinterpret_cast<int (*)()>(entry)();
  std::fprintf(stderr, "%s\n", count == 2 ? dlerror() : "usage: run_module MODULE");
  return 2;
}
