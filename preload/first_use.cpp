#include "preload/first_use.h"

#include "guard/heap.h"
#include "guard/probes.h"
#include "guard/unseen_calls.h"
#include "memory/step_down.h"
#include "os/settings.h"
#include "preload/startup.h"
#include "stats/counters.h"

namespace gpuvm::preload {

void open_runtime() {
  static constinit std::atomic<bool> opened = false;  // gpuvm_init may have put the runtime to use already
  enter_process();
  note_first_use();
  if (opened.exchange(true) || settings.policy == Policy::off) return;
  if (const char* problem = guard::allocator_problem())
    return step_down(Level::staged, problem, "Load the allocator as a shared library, after gpuvm.");
  guard::open_pool_to_heap();
  guard::prepare_for_raw_calls();
}

}  // namespace gpuvm::preload
