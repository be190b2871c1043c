// The ways in which programs move data, each as it is commonly written and as an expert would write it.
#pragma once

#include <span>
#include <string_view>

#include "bench/cuda_workspace.h"
#include "bench/workspace.h"

namespace bench {

enum class Steps : uint8_t { any, one, each_keeps_an_array };

struct Workload {
  const char* name;
  const char* description;
  void (*naive)(Workspace&) = nullptr;
  void (*expert)(Workspace&) = nullptr;          // is given pinned arrays, and must compute the same
  void (*cuda_naive)(CudaWorkspace&) = nullptr;  // these two instead, for a workload on CUDA
  void (*cuda_expert)(CudaWorkspace&) = nullptr;
  const char* setting = nullptr;  // NAME=value, for the run under gpuvm
  bool has_input = false;
  bool needs_every_byte = false;  // so the rate of its transfer calls is worth reporting
  bool allocates = false;  // its own arrays, so only the expert is given any; it reads its results itself
  bool swept = true;       // by default
  Steps steps = Steps::any;
  size_t fixed_bytes = 0;    // if it has only one size
  size_t default_bytes = 0;  // these two, if they do not depend on the device
  unsigned default_steps = 0;

  bool on_cuda() const { return cuda_naive != nullptr; }
  bool has_expert() const { return expert || cuda_expert; }
};

std::span<const Workload> workloads();
const Workload& workload_named(std::string_view name);

// Zero if the host has no room for even one.
unsigned allowed_steps(const Workload& workload, size_t bytes, unsigned wanted);

struct Sample {
  double seconds;  // all steps and a final pass over the result, so work that is only postponed is paid for
  double transfer_rate;  // bytes per second within the transfer calls
  uint64_t checksum;
  uint64_t bytes_moved;  // by gpuvm's counters
};

// Frees what the workload kept, once the clock has stopped.
Sample run_workload(const Workload& workload, bool as_expert, size_t bytes, unsigned steps);

}  // namespace bench
