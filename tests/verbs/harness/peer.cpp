#include "harness/peer.hpp"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "harness/flags.hpp"
#include "harness/scenario.hpp"

namespace suite {
namespace {

int wait_for(pid_t pid, int options) {
  int status = 0;
  EXPECT_EQ(waitpid(pid, &status, options), pid);
  return status;
}

}  // namespace

void become_user(uid_t uid) {
  ok(setgroups(0, nullptr));
  ok(setgid(uid));
  ok(setuid(uid));
  ok(prctl(PR_SET_DUMPABLE, 1));  // as if that user had started the program
}

pid_t fork_child(const std::function<void()>& body) {
  const pid_t child = fork();
  EXPECT_GE(child, 0);
  if (child == 0) {
    body();
    _exit(0);
  }
  return child;
}

void expect_success_of(pid_t child) {
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

void Control::write(const void* bytes, std::size_t size) const {
  if (send(socket, bytes, size, MSG_NOSIGNAL) < 0) fail("The peer is gone");
}

bool Control::read(void* bytes, std::size_t size) const {
  return recv(socket, bytes, size, 0) == static_cast<ssize_t>(size);
}

Process::Process(void (*main)(Control)) {
  std::array<int, 2> ends{};
  ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()));
  pid_ = fork();
  EXPECT_GE(pid_, 0);
  if (pid_ == 0) {
    close(ends[0]);
    if (flags.peer_uid) become_user(*flags.peer_uid);
    limit_lifetime();
    main(Control{ends[1]});
    std::exit(0);
  }
  close(ends[1]);
  control_.socket = ends[0];
}

Process::~Process() {
  shutdown(control_.socket, SHUT_WR);  // a later peer holds a copy, so close would not be seen
  if (pid_ != 0) wait_for_exit();
  close(control_.socket);
}

void Process::kill() {
  ok(::kill(pid_, SIGKILL));
  const int status = wait_for(std::exchange(pid_, 0), 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "The peer had already ended";
}

void Process::stop() {
  ok(::kill(pid_, SIGSTOP));
  wait_until_stopped();
}

void Process::resume() const { ok(::kill(pid_, SIGCONT)); }

void Process::wait_until_stopped() const {
  const int status = wait_for(pid_, WUNTRACED);
  EXPECT_TRUE(WIFSTOPPED(status)) << "The peer ended instead";
}

void Process::wait_for_exit() {
  EXPECT_EQ(wait_for(std::exchange(pid_, 0), 0), 0) << "The peer failed";
}

}  // namespace suite
