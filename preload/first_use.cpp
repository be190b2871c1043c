#include "preload/first_use.h"

#include "guard/heap.h"
#include "guard/probes.h"
#include "guard/raw_calls.h"
#include "memory/step_down.h"
#include "os/settings.h"
#include "preload/allocator/takeover.h"
#include "preload/startup.h"
#include "stats/counters.h"

namespace gpuvm::preload {

void open_runtime() {
  static constinit std::atomic<bool> opened = false;  // gpuvm_init may have put the runtime to use already
  enter_process();
  note_first_use();
  if (opened.exchange(true) || settings.policy == Policy::off) return;
  const char* problem = takeover_problem();
  if (!problem) problem = guard::allocator_problem();
  if (problem)
    return step_down(
        Level::staged, problem,
        "Use glibc's allocator, or jemalloc, tcmalloc, mimalloc or TBB's as a plain shared library.");
  guard::open_pool_to_heap();
  guard::prepare_for_raw_calls();
}

}  // namespace gpuvm::preload
