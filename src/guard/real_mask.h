// Between the signal mask that the program believes it has and the one that Linux has.
#pragma once

#include "guard/probes.h"
#include "memory/lifecycle.h"
#include "signals/segv_mask.h"

namespace gpuvm::guard {

// segv_mask::for_linux, but gpuvm steps down if the program wants the stand-in signal for itself.
inline os::SignalSet mask_for_linux(os::SignalSet wanted) {
  using namespace segv_mask;
  if (is_live() && in_use && (wanted & (segv_bit | stand_in_bit)) == stand_in_bit && !is_wholesale(wanted)) {
    step_down("the program uses SIGSTKFLT");
    in_use = false;
  }
  return for_linux(wanted);
}

// Gives the thread the mask that the program believes it has, for a new program to inherit.
class TrueMask {
 public:
  TrueMask() { os::change_mask(SIG_SETMASK, segv_mask::for_program(before_)); }
  TrueMask(const TrueMask&) = delete;
  ~TrueMask() { os::change_mask(SIG_SETMASK, before_); }

 private:
  os::SignalSet before_ = os::change_mask(SIG_BLOCK, 0);
};

}  // namespace gpuvm::guard
