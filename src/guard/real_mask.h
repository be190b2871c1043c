// Between the signal mask that the program believes it has and the one that Linux has.
#pragma once

#include <optional>

#include "guard/probes.h"
#include "memory/step_down.h"
#include "os/sandbox.h"
#include "signals/segv_mask.h"

namespace gpuvm::guard {

inline void step_down_for(const segv_mask::StandIn& stand_in) {
  step_down(Level::staged, stand_in.conflict, "Let it use another signal.");
}

// segv_mask::for_linux, but gpuvm steps down if the program wants a stand-in signal for itself.
inline os::SignalSet mask_for_linux(os::SignalSet wanted) {
  if (!is_live()) return wanted;
  for (const segv_mask::StandIn& stand_in : segv_mask::stand_ins) {
    if (!stand_in.in_use() || !stand_in.is_meant_by(wanted)) continue;
    step_down_for(stand_in);
    if (stand_in.signal == SIGSYS)
      segv_mask::end_sparing_sigsys();
    else
      segv_mask::spares_segv = false;
  }
  return segv_mask::for_linux(wanted);
}

// Before the first thread starts, which inherits the mask: SIGSEGV may have been blocked before the exec.
void adopt_inherited_mask();

// A new program inherits an ignored SIGSEGV or SIGSYS only from Linux, and no page can be protected meanwhile.
void bequeath_ignored_signals();

// Gives the thread the mask that the program believes it has, for a new program to inherit.
class TrueMask {
 public:
  TrueMask() {
    bequeath_ignored_signals();
    if (!segv_mask::has_stood_in || os::sandboxed) return;
    before_ = os::change_mask(SIG_BLOCK, 0);
    os::change_true_mask(SIG_SETMASK, segv_mask::for_program(*before_));
  }
  TrueMask(const TrueMask&) = delete;
  ~TrueMask() {
    if (before_) os::change_mask(SIG_SETMASK, *before_);
  }

 private:
  std::optional<os::SignalSet> before_;
};

}  // namespace gpuvm::guard
