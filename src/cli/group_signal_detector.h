#pragma once

#include <csignal>

#include "cli/descriptor.h"

namespace gpuvm::cli {

// A signal does not say whether it was sent to the tool alone or to its whole process group, where the program
// has had it already. This keeps an idle process in that group: what it got too was sent to the group.
class GroupSignalDetector {
 public:
  GroupSignalDetector();  // with all signals blocked
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  ~GroupSignalDetector();

  bool also_received(const siginfo_t& signal) const;
  void forget(int signal) const { take(signal); }

 private:
  siginfo_t take(int signal) const;

  Descriptor socket_;
  pid_t process_;
};

}  // namespace gpuvm::cli
