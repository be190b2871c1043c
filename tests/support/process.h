// Running other programs, and finding the rest of the build from this one.
#pragma once

#include <unistd.h>

#include <string>
#include <vector>

namespace support {

std::string own_path();

// A path under the folder that holds bin/ and lib/, wherever that has been copied to.
std::string build_path(const std::string& relative);

// The same for a library in lib/, in a form that LD_PRELOAD can hold for as long as this process lives.
std::string preloadable_path(const std::string& library);

// By the driver's device files, since starting CUDA takes seconds.
bool has_nvidia_gpu();

struct Command {
  std::vector<std::string> arguments;      // the first is looked up in PATH
  std::vector<std::string> environment{};  // NAME=value sets and NAME unsets; the rest is inherited
  int timeout_seconds = 60;

  std::string describe() const;  // as a line for a shell
};

struct Outcome {
  int exit_status = -1;  // -1 if it did not exit
  int signal = 0;        // that ended it
  bool timed_out = false;
  std::string output, errors;

  // By that signal, or with 0 by a successful exit.
  bool ended_by(int number) const { return number ? signal == number && !timed_out : exit_status == 0; }
  std::string describe() const;
};

// Standard input is empty. On a timeout, or if this process dies, the program is killed.
Outcome run(const Command& command);

// Waits for the process.
void require_success(int child);

// The harness's timeout ends a wait that is in vain.
template <class Condition>
void await(Condition is_met) {
  while (!is_met()) usleep(1000);
}

template <class Work>
void in_child(Work work) {
  const pid_t child = fork();
  if (child == 0) work(), _exit(0);
  require_success(child);
}

// Replaces this process with a program of the build, whose status so becomes the test's.
[[noreturn]] void become(const std::string& relative, const std::string& argument = "");

// The variables that put a program under the preload, with the publisher left as it is.
std::vector<std::string> preloaded(const std::string& policy);

}  // namespace support
