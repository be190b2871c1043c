#pragma once

#include "stats/site_scope.h"

namespace gpuvm {

// Loads the unwinder, if there is a recording, so that no transfer has to.
void prepare_call_sites();

// The recording's site for this call from the present stack. Needs a recording. It is for the program's
// threads, while they hold no lock of gpuvm's.
SiteId find_call_site(const char* call);

// Spans one of the program's calls.
class CallScope : SiteScope {
 public:
  explicit CallScope(const char* call) : SiteScope(Work::call, recording ? find_call_site(call) : 0) {}
};

}  // namespace gpuvm
