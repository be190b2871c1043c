// One call of the program's that moves bytes between host memory and a memory object.
#pragma once

#include <optional>

#include "device/device.h"
#include "device/opencl/device.h"
#include "device/opencl/layout.h"
#include "stats/counters.h"

namespace gpuvm::preload {

struct Transfer {
  enum class Shape : uint8_t { linear, rect, image };

  Direction direction;
  Shape shape;
  cl_command_type type;
  cl_command_queue queue;  // null when the object is being created, and gpuvm has to choose
  cl_mem memory;
  opencl::HostLayout host;

  // Where it lies in the memory object: an offset, or the rest.
  size_t offset = 0;
  const size_t* origin = nullptr;
  const size_t* region = nullptr;
  size_t row_pitch = 0, slice_pitch = 0;

  bool blocking = true;
  cl_uint wait_count = 0;
  const cl_event* waits = nullptr;
  cl_event* event = nullptr;

  const void* host_base = nullptr;  // a rectangle's pointer, before its origin is added
  const void* caller = nullptr;
  bool irregular = false;  // drivers disagree on what its arguments mean

  bool is_upload() const { return direction == Direction::upload; }
  Access host_access() const { return is_upload() ? Access::read : Access::write; }
  // What the host may no longer do once the transfer is deferred.
  Access lost_access() const { return is_upload() ? Access::write : Access::read; }
  bool is_closed_to_host() const {
    return opencl::is_closed_to_host(opencl::info<cl_mem_flags>(memory, CL_MEM_FLAGS), direction);
  }
};

// Either gpuvm made the transfer, with this result, or the driver has to, for this reason.
struct Outcome {
  std::optional<cl_int> result;
  Bypass why_not = Bypass::irregular_call;
  bool pinned = false;
};

// Makes the transfer through a shadow, if that is safe and the policy wants it.
Outcome substitute(const Transfer& transfer);

void count_transfer(Direction direction, size_t payload, const Outcome& outcome);

}  // namespace gpuvm::preload
