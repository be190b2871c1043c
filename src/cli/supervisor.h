#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/process.h"

namespace gpuvm::cli {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

struct Launch {
  Words command;
  Variables variables = {};  // added to the tool's own
  int input = -1;            // descriptors to put in the place of the tool's own streams
  int output = -1;
  bool hand_over_descriptors = false;  // the tool closes its copies, all but stderr
};

struct Outcome {
  Ending ending;
  double seconds = 0;
  int interruption = 0;  // a signal by which someone asked the tool to end, or 0
};

// Thrown so that the tool can clean up before it ends by the signal.
struct Interruption {
  int signal;
};

// For long work between runs, when a Supervisor holds back the signals that ask the tool to end.
void throw_if_interrupted();

// Replaces the tool with the program.
[[noreturn]] void become(const Launch& launch);

// Runs programs as if the tool were not there: in its process group, with the signal mask and dispositions
// that it was given, and with the signals that it is sent. While a Supervisor lives, no signal ends the tool.
class Supervisor {
 public:
  Supervisor();
  Supervisor(const Supervisor&) = delete;
  ~Supervisor() { restore_signals(); }

  Outcome run(const Launch& launch) const;

 private:
  pid_t start(const Launch& launch) const;
  void restore_signals() const;

  sigset_t given_mask_;
  sighandler_t given_child_disposition_;
};

}  // namespace gpuvm::cli
