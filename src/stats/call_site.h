// From the program's present stack to its entry in the recording. This is for the program's threads, while they
// hold no lock of gpuvm's, and needs a recording.
#pragma once

#include "os/unwinder.h"
#include "stats/site_scope.h"

namespace gpuvm {

// Finds Python, if there is a recording, so that no transfer has to.
void prepare_call_sites();

SiteId find_call_site(const char* call);

// For a thread that touches a protected page, in any code. Async-signal-safe.
StackId find_stack_of_touch(const os::Registers& registers);

// The same for a guard, which works on gpuvm's own stack since its caller may be a small fibre. It names a
// local variable on the program's stack.
StackId stack_through(const void* local);

// Spans one of the program's calls.
class CallScope : SiteScope {
 public:
  explicit CallScope(const char* call) : SiteScope(Work::call, recording ? find_call_site(call) : 0) {}
};

}  // namespace gpuvm
