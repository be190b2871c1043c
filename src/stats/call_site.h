#pragma once

#include "stats/site_scope.h"

namespace gpuvm {

// The recording's site for this call from the present stack. Needs a recording. Uses the dynamic loader, so it
// is for the program's threads, while they hold no lock of gpuvm's.
SiteId find_call_site(const char* call);

// Spans one of the program's calls.
class CallScope : SiteScope {
 public:
  explicit CallScope(const char* call) : SiteScope(Work::call, recording ? find_call_site(call) : 0) {}
};

}  // namespace gpuvm
