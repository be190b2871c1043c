#include "cli/supervisor.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>

#include "cli/group_signal_detector.h"
#include "cli/inherited.h"
#include "cli/messages.h"

namespace gpuvm::cli {
namespace {

// Returns only if it fails, with the error number.
int execute(const Launch& launch) {
  for (const auto& [name, value] : launch.variables) setenv(name.c_str(), value.c_str(), 1);
  if (launch.input >= 0) dup2(launch.input, STDIN_FILENO);
  if (launch.output >= 0) dup2(launch.output, STDOUT_FILENO);
  std::vector<char*> arguments(launch.command.size() + 1);
  for (size_t index = 0; index < launch.command.size(); ++index)
    arguments[index] = const_cast<char*>(launch.command[index].c_str());
  execvp(launch.command[0].c_str(), arguments.data());
  return errno;
}

[[noreturn]] void fail_to_run(const std::string& name, int error) {
  // Not by the error: a folder in PATH that the user may not enter makes it EACCES.
  const auto path = search_path(name);
  if (path.empty()) throw Failure(not_found, "cannot run " + name + ": command not found");
  if (error != ENOENT) throw Failure(cannot_execute, "cannot run " + name + ": " + strerror(error));
  const bool exists = access(path.c_str(), F_OK) == 0;
  throw Failure(not_found, "cannot run " + name + (exists ? ": its interpreter is missing" : ": no such file"));
}

// Whether the signal asks the tool to end. An ignored one, such as SIGHUP under nohup, does not.
bool interrupts(int signal) {
  struct sigaction action;
  return (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT) &&
         sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN;
}

constexpr std::array stop_signals{SIGTSTP, SIGTTIN, SIGTTOU};

bool asks_to_stop(int signal) { return std::ranges::count(stop_signals, signal); }

// Stopping and continuing cancel each other while pending, and may have done so in the tool alone.
void forget_cancelled(int signal, const GroupSignalDetector& detector) {
  if (asks_to_stop(signal)) detector.forget(SIGCONT);
  if (signal == SIGCONT)
    for (const int stop : stop_signals) detector.forget(stop);
}

// Stops the tool by exactly one signal. Another, sent just after the tool is continued, must stay pending for
// the program. Linux delivers a thread's own signals first and in rising order, so the handler of `blocker`
// masks it in time.
void stop_by(int signal) {
  constexpr int blocker = SIGVTALRM;
  struct sigaction blocking_all = {}, before = {};
  blocking_all.sa_handler = [](int) {};
  blocking_all.sa_mask = all_signals();
  sigaction(blocker, &blocking_all, &before);
  std::signal(signal, SIG_DFL);
  sigset_t others = all_signals(), pending;
  sigdelset(&others, signal);
  sigdelset(&others, blocker);
  raise(blocker);
  sigpending(&pending);
  if (!sigismember(&pending, SIGCONT)) raise(signal);
  sigsuspend(&others);
  sigaction(blocker, &before, nullptr);
}

void forward(const siginfo_t& signal, pid_t program, const GroupSignalDetector& detector) {
  // The tool's own SIGPIPE, from a line that it could not print.
  if (signal.si_code == SI_USER && signal.si_pid == getpid()) return;
  const bool sent_to_group = detector.also_received(signal);
  const bool from_program = signal.si_code <= SI_USER && signal.si_pid == program;
  if (sent_to_group && getpgid(program) == getpgrp()) return;
  // A program that signals its parent means whoever started the tool.
  const pid_t receiver = from_program && !sent_to_group ? getppid() : program;
  if (receiver == 0) return;  // a parent outside this namespace
  if (signal.si_code == SI_QUEUE)
    sigqueue(receiver, signal.si_signo, signal.si_value);
  else
    kill(receiver, signal.si_signo);
}

Outcome wait_for(pid_t program, const GroupSignalDetector& detector) {
  const sigset_t all = all_signals();
  Outcome outcome;
  int stopped_by = 0;
  bool asked_to_stop = false;
  for (;;) {
    siginfo_t signal;
    if (sigwaitinfo(&all, &signal) < 0) continue;
    const int number = signal.si_signo;
    forget_cancelled(number, detector);
    if (number != SIGCHLD || signal.si_code <= SI_USER) forward(signal, program, detector);
    if (interrupts(number)) outcome.interruption = number;
    if (asks_to_stop(number)) asked_to_stop = true;

    for (int status = 0; checked(waitpid(program, &status, WNOHANG | WUNTRACED | WCONTINUED), "wait");) {
      if (WIFEXITED(status)) outcome.ending.exit_status = WEXITSTATUS(status);
      if (WIFSIGNALED(status)) outcome.ending.signal = WTERMSIG(status);
      if (WIFEXITED(status) || WIFSIGNALED(status)) return outcome;
      stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    }
    // A shell learns that its job has stopped from the tool. But whoever stops only the program will also
    // continue only the program, and the tool would never resume.
    if (stopped_by && std::exchange(asked_to_stop, false)) stop_by(stopped_by);
  }
}

}  // namespace

void throw_if_interrupted() {
  sigset_t pending;
  sigpending(&pending);
  for (int signal = 1; signal <= SIGTERM; ++signal)
    if (sigismember(&pending, signal) && interrupts(signal)) throw Interruption{signal};
}

void become(const Launch& launch) { fail_to_run(launch.command[0], execute(launch)); }

Supervisor::Supervisor() : given_child_disposition_(std::signal(SIGCHLD, SIG_DFL)) {
  const sigset_t all = all_signals();
  sigprocmask(SIG_BLOCK, &all, &given_mask_);
}

void Supervisor::restore_signals() const {
  std::signal(SIGCHLD, given_child_disposition_);
  sigprocmask(SIG_SETMASK, &given_mask_, nullptr);
}

pid_t Supervisor::start(const Launch& launch) const {
  Pipe errors;
  const pid_t program = start_child([&] {
    restore_signals();
    const int error = execute(launch);
    std::ignore = write(errors.writer.number(), &error, sizeof error);
  });
  errors.writer = Descriptor();
  int error = 0;
  if (read(errors.reader.number(), &error, sizeof error) <= 0) return program;
  end_child(program);
  fail_to_run(launch.command[0], error);
}

Outcome Supervisor::run(const Launch& launch) const {
  const GroupSignalDetector detector;
  const auto begin = std::chrono::steady_clock::now();
  const pid_t program = start(launch);
  if (launch.hand_over_descriptors) release_inherited_descriptors();
  Outcome outcome = wait_for(program, detector);
  outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
  return outcome;
}

}  // namespace gpuvm::cli
