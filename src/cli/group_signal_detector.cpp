#include "cli/group_signal_detector.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/inherited.h"
#include "cli/messages.h"
#include "cli/process.h"

namespace gpuvm::cli {
namespace {

// Answers each signal number with the pending signal of that number, or with zeros.
void answer_queries(int socket) {
  release_inherited_descriptors();
  close(STDERR_FILENO);
  // A signal sent to every process named gpuvm must not look like one sent to the group.
  prctl(PR_SET_NAME, "signal-witness");
  memset(program_invocation_name, 0, strlen(program_invocation_name));
  for (int number = 0; recv(socket, &number, sizeof number, 0) > 0;) {
    const sigset_t wanted = only_signal(number);
    siginfo_t pending{};
    const timespec at_once{};
    sigtimedwait(&wanted, &pending, &at_once);
    send(socket, &pending, sizeof pending, MSG_NOSIGNAL);
  }
}

}  // namespace

GroupSignalDetector::GroupSignalDetector() {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "make a socket pair");
  socket_ = Descriptor(ends[0]);
  const Descriptor other_end(ends[1]);
  process_ = start_child([&] { answer_queries(other_end.number()); });
}

GroupSignalDetector::~GroupSignalDetector() { end_child(process_); }

siginfo_t GroupSignalDetector::take(int signal) const {
  if (send(socket_.number(), &signal, sizeof signal, MSG_NOSIGNAL) < 0) return {};
  constexpr int timeout_ms = 50;
  for (pollfd answer{socket_.number(), POLLIN, 0}; poll(&answer, 1, timeout_ms) == 0;) {
    // Someone may have stopped the group and continued only the tool.
    siginfo_t stop{};
    if (waitid(P_PID, process_, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid) kill(process_, SIGCONT);
  }
  siginfo_t seen{};
  recv(socket_.number(), &seen, sizeof seen, 0);
  return seen;
}

// Linux signals the youngest member of a group first, so the idle process has its copy by now.
bool GroupSignalDetector::also_received(const siginfo_t& signal) const {
  const siginfo_t seen = take(signal.si_signo);
  return seen.si_signo == signal.si_signo && seen.si_code == signal.si_code && seen.si_pid == signal.si_pid;
}

}  // namespace gpuvm::cli
