#include "stats/reasons.h"

namespace gpuvm {

const char* describe(Bypass reason) {
  switch (reason) {
    case Bypass::policy_off: return "the policy is off";
    case Bypass::small: return "too small to gain";
    case Bypass::warming_up: return "warm-up: gpuvm starts only after the first few large transfers";
    case Bypass::does_not_pay: return "deferring did not pay";
    case Bypass::own_pinned: return "the program's own pinned, managed or driver-mapped memory";
    case Bypass::given_to_device: return "memory that the program gave to the device (CL_MEM_USE_HOST_PTR)";
    case Bypass::svm: return "a copy of shared virtual memory (SVM)";
    case Bypass::mapped_file: return "a file mapping or shared memory";
    case Bypass::stack: return "an array on the stack";
    case Bypass::linked: return "an array that the program has linked";
    case Bypass::barred_memory:
      return "memory that is read-only, locked, a stack, or in use by Linux, a graph or another library";
    case Bypass::untracked_memory: return "memory that gpuvm did not see allocated as one piece";
    case Bypass::kernels_reach_memory: return "this device's kernels can reach ordinary memory";
    case Bypass::memory_in_use: return "another call was using the memory";
    case Bypass::user_event: return "a callback or host function was due, or a user event was unset";
    case Bypass::no_device_memory: return "no room on the device";
    case Bypass::too_many_mappings: return "too many memory mappings";
    case Bypass::gaps: return "a rectangle with gaps between its rows";
    case Bypass::irregular_call: return "a call that only the driver can answer, or a graph capture";
    case Bypass::paused: return "protection was paused for a fork, a clone or the exit";
    case Bypass::forked_child: return "the process was forked after gpuvm had started";
    case Bypass::stepped_down:
    case Bypass::count: break;
  }
  return "gpuvm had stopped protecting memory";
}

const char* describe(Need need) {
  switch (need) {
    case Need::host: return "the host's use";
    case Need::exit: return "the exit";
    case Need::fork: return "a fork";
    case Need::eviction: return "an eviction";
    case Need::idle: return "lying idle on the device";
    case Need::context_end: return "the end of a context or buffer";
    case Need::callback: return "a callback or host function";
    case Need::unlink: return "an unlink";
    case Need::other:
    case Need::count: break;
  }
  return "another call on that memory";
}

}  // namespace gpuvm
