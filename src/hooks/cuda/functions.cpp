#include "hooks/cuda/functions.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "hooks/cuda/duties.h"
#include "memory/step_down.h"

extern "C" [[gnu::visibility("hidden")]] const char gpuvm_cuda_entries[];

namespace gpuvm::hooks::cuda {
namespace {

constexpr size_t most_functions = 1536, entry_bytes = 16;

constinit std::array<Function, most_functions> functions{};
constinit std::atomic<size_t> function_count = 0;

// No pointers, which every process would have to relocate.
struct Row {
  char name[56], signature[20];
};

constexpr Row rows[] = {
#include "hooks/cuda/functions.inc"
};

constexpr std::string_view left_alone = "=";

Duty duty_of(std::string_view name) {
  const auto is = [&](auto... names) { return ((name == names) || ...); };
  const auto begins = [&](auto... starts) { return (name.starts_with(starts) || ...); };

  if (is("cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2")) return upload;
  if (is("cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2")) return download;
  if (is("cuMemcpy", "cuMemcpyAsync")) return copy_either_way;
  if (is("cuMemcpyHtoA_v2", "cuMemcpyHtoAAsync_v2")) return upload_to_array;
  if (is("cuMemcpyAtoH_v2", "cuMemcpyAtoHAsync_v2")) return download_from_array;
  if (is("cuMemcpy2D_v2", "cuMemcpy2DUnaligned_v2", "cuMemcpy2DAsync_v2")) return copy_2d;
  if (is("cuMemcpy3D_v2", "cuMemcpy3DAsync_v2")) return copy_3d;
  if (is("cuMemcpy3DPeer", "cuMemcpy3DPeerAsync")) return copy_3d_between_peers;
  if (is("cuMemcpyBatchAsync", "cuMemcpyBatchAsync_v2")) return copy_batch;
  if (is("cuMemcpy3DBatchAsync", "cuMemcpy3DBatchAsync_v2")) return copy_3d_batch;
  if (is("cuMemcpyWithAttributesAsync")) return copy_with_attributes;
  if (is("cuMemcpy3DWithAttributesAsync")) return copy_3d_with_attributes;
  if (begins("cuMemcpyDtoD", "cuMemcpyDtoA", "cuMemcpyAtoD", "cuMemcpyAtoA", "cuMemcpyPeer")) return pass;
  if (begins("cuMemcpy")) return unknown;
  if (is("cuGraphLaunch")) return launch_graph;

  if (begins("cuMemHostRegister")) return register_memory;
  if (is("cuMemHostUnregister")) return unregister_memory;
  if (is("cuMemFree_v2", "cuMemFreeHost", "cuArrayDestroy", "cuMipmappedArrayDestroy", "cuModuleUnload"))
    return free_and_wait;
  if (is("cuMemFreeAsync")) return free_in_stream;
  if (is("cuMemUnmap")) return unmap_memory;
  if (is("cuMemGetInfo_v2")) return report_free_memory;

  if (begins("cuLaunchHostFunc")) return launch_host_function;
  if (is("cuStreamAddCallback")) return add_stream_callback;
  if (begins("cuStreamBegin")) return begin_capture;
  if (begins("cuStreamEndCapture")) return end_capture;
  if (begins("cuStreamDestroy")) return destroy_stream;

  if (is("cuDevicePrimaryCtxRetain")) return retain_primary;
  if (begins("cuDevicePrimaryCtxRelease")) return release_primary;
  if (begins("cuDevicePrimaryCtxReset")) return reset_primary;
  if (begins("cuCtxDestroy", "cuCtxDetach")) return destroy_context;
  if (is("cuGreenCtxDestroy")) return destroy_green_context;
  if (is("cuCheckpointProcessLock")) return leave_all_contexts;

  if (begins("cuGetProcAddress")) return look_up;
  return name.find("Synchronize") != name.npos ? wait : pass;
}

std::optional<Counter> counter_of(std::string_view name) {
  if (name == "cuGraphLaunch" || (name.starts_with("cuLaunch") && !name.starts_with("cuLaunchHostFunc")))
    return Counter::kernels;
  if (name == "cuDevicePrimaryCtxRetain" || name.starts_with("cuCtxCreate")) return Counter::contexts;
  return {};
}

}  // namespace

void add_function(const char* name, Address real, bool is_too_old) {
  if (function_count == most_functions)
    return step_down(Level::untouched, "the CUDA driver has too many functions to watch",
                     "Upgrade gpuvm, or report this.");
  std::string_view base = name;
  const bool is_per_thread = base.ends_with("_ptds") || base.ends_with("_ptsz");
  if (is_per_thread) base.remove_suffix(base.size() - base.rfind('_'));
  const Row* const row =
      std::ranges::lower_bound(rows, base, {}, [](const Row& one) { return std::string_view(one.name); });
  Function& function =
      functions[function_count] = {real, name, {}, is_too_old ? too_old : unknown, is_per_thread, false};
  if (!is_too_old && row != std::end(rows) && row->name == base) {
    function.signature = row->signature;
    function.duty = function.signature == left_alone ? nullptr : duty_of(base);
    function.counted = counter_of(base);
    const bool takes_own_turn = function.duty == launch_host_function || function.duty == add_stream_callback;
    function.enqueues = function.duty != wait && !takes_own_turn &&
                        (function.signature.find('q') != base.npos || base.starts_with("cuLaunch") ||
                         base.starts_with("cuMemcpy") || base.starts_with("cuMemset"));
  }
  ++function_count;
}

Address hook_for(Address real) {
  const std::span added(functions.data(), function_count);
  const auto found = std::ranges::find(added, real, &Function::real);
  if (found == added.end()) return 0;
  return found->duty ? address_of(gpuvm_cuda_entries) + entry_bytes * (found - added.begin()) : real;
}

const Function& function_numbered(unsigned number) { return functions[number]; }

}  // namespace gpuvm::hooks::cuda
