#include "memory/mapping_budget.h"

#include "memory/reserve.h"
#include "memory/runs.h"

namespace gpuvm {
namespace {

constinit std::atomic<size_t> share = 0;

}  // namespace

void set_up_mapping_budget() { share = os::max_mappings() / 4; }

bool mappings_are_short(size_t array_bytes) {
  return Runs::total_mappings() >= (array_bytes >= 1 * MiB ? share.load() : share / 2);
}

void mappings_ran_out() {
  share = std::min(share.load(), Runs::total_mappings() / 2);
  spend_reserve();
}

}  // namespace gpuvm
