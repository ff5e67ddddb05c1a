// Ends badly in the way that its first argument names. The tests build it under each sanitizer.
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int* volatile pointer;
static volatile int number = INT_MAX;
static sigjmp_buf recovery;

static void segfault(void) { *pointer = 1; }
static void call_exit(int signal) { exit(signal); }
static void call_bare_exit(int signal) { _exit(signal); }
static void recover(int signal) { siglongjmp(recovery, signal); }
static void raise_again(int caught) {
  signal(caught, SIG_DFL);
  raise(caught);
}

static int recurse(void) { return number == 0 ? 0 : recurse() + number; }

/// TSan can miss two writes at the same instant. These take turns, by a means that orders nothing.
static void* write_number(void* unused) {
  static atomic_int tickets, turn;
  const int own = atomic_fetch_add_explicit(&tickets, 1, memory_order_relaxed);
  while (atomic_load_explicit(&turn, memory_order_relaxed) != own) sched_yield();
  number = 1;
  atomic_store_explicit(&turn, own + 1, memory_order_relaxed);
  return unused;
}

static void* leak(void* unused) {
  pointer = malloc(100);
  pointer = NULL;
  return unused;
}

static void run_threads(void* (*body)(void*)) {
  pthread_t threads[2];
  for (int each = 0; each < 2; ++each) pthread_create(&threads[each], NULL, body, NULL);
  for (int each = 0; each < 2; ++each) pthread_join(threads[each], NULL);
}

/// Only the parent can see this child's crash.
static void start_child(void) {
  if (fork() != 0) return;
  signal(SIGSEGV, SIG_DFL);
  segfault();
}

int main(int count, char** words) {
  if (count < 2) return 2;
#define ON(name) if (strcmp(words[1], name) == 0)
  ON("segfault") segfault();
  ON("abort") abort();
  ON("stack") return recurse();
  ON("exit") signal(SIGSEGV, call_exit), segfault();
  ON("_exit") signal(SIGSEGV, call_bare_exit), segfault();
  ON("again") signal(SIGSEGV, raise_again), segfault();
  ON("unwaited") {
    signal(SIGCHLD, SIG_IGN);
    if (fork() == 0) segfault();
    wait(NULL);
  }
  ON("zombie") {
    siginfo_t child;
    start_child();
    syscall(SYS_waitid, P_ALL, 0, &child, WEXITED | WNOWAIT, NULL);
  }
  ON("wait") start_child(), wait(NULL);
  ON("waitpid") start_child(), waitpid(-1, NULL, 0);
  ON("wait4") start_child(), wait4(-1, NULL, 0, NULL);
  ON("waitid") start_child(), waitid(P_ALL, 0, NULL, WEXITED);
  ON("system") return system("exec \"$CRASHER\" again") == -1;
  ON("pclose") pclose(popen("exec \"$CRASHER\" again", "r"));

  ON("recover") {
    signal(SIGSEGV, recover);
    if (sigsetjmp(recovery, 1) == 0) segfault();
  }
  ON("terminate") raise(SIGTERM);
  ON("block") {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
  }

  ON("freed") pointer = malloc(4), free(pointer), segfault();
  ON("overflow") number = number + 1;
  ON("race") run_threads(write_number);
  ON("leak") run_threads(leak);
  ON("uninitialised") {
    pointer = malloc(4);
    if (*pointer == 1) puts("one");
  }
  return 0;
}
