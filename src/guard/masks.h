#pragma once

#include "signals/segv_mask.h"

namespace gpuvm::guard {

// segv_mask::for_linux, but gpuvm steps down if the program wants the stand-in signal for itself.
os::SignalSet mask_for_linux(os::SignalSet wanted);

// Unblocks SIGSEGV in this thread, and blocks the stand-in for it, if that was done where no guard could see.
void repair_mask();

// Gives the thread the mask that the program believes it has, for a new program to inherit.
class TrueMask {
 public:
  TrueMask();
  TrueMask(const TrueMask&) = delete;
  ~TrueMask();

 private:
  os::SignalSet before_;
};

}  // namespace gpuvm::guard
