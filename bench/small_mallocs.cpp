#include "bench/small_mallocs.h"

#include <cstdlib>

#include "bench/finished.h"
#include "bench/small_blocks.h"
#include "bench/turns.h"
#include "support/process.h"

namespace bench {
namespace {

constexpr Load loads[] = {{"small blocks, after large transfers", replace_one_of_many, 4000}};
constexpr unsigned turns = 100, warm_up_frames = 8;

}  // namespace

void compare_small_mallocs(const std::string& policy, unsigned pairs) {
  setenv("GPUVM_POLICY", policy.c_str(), 1);
  setenv("GPUVM_QUIET", "1", 1);
  print_costs(loads, preloadable_path("libgpuvm-preload.so"), pairs, turns);
}

void serve_small_mallocs() {
  Workspace work(16 * MiB, warm_up_frames, HostMemory::none, false);
  frames(work);
  serve(loads);
}

}  // namespace bench
