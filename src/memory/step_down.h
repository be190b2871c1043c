// Giving up as little as keeps a process exact, and telling the user so.
#pragma once

#include "os/process.h"

namespace gpuvm {

// For the whole process, permanently. What the new level forbids is undone on return. The cause completes
// "stopped protecting memory: ", and the advice is a sentence. Async-signal-safe.
void step_down(Level to, const char* cause, const char* advice);

// What gpuvm gives up that is less than a level, such as one array. It is said once, by whoever owns this.
class Notice {
 public:
  void say(const char* cause, const char* loss, const char* advice);

 private:
  std::atomic<bool> is_said_ = false;
};

// Sets runtime_in_use. Nothing is said until then: a helper that uses no device, and filters its system calls,
// tells nothing about the program that does.
void note_first_use();

}  // namespace gpuvm
