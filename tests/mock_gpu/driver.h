// An OpenCL driver that hands all work to PoCL, but calls itself a discrete GPU, and fails when it is told to.
// Any program gets it with OCL_ICD_VENDORS=build/lib/libmock_gpu.so.
#pragma once

#include <atomic>
#include <cstddef>

namespace mock_gpu {

enum Call : unsigned {
  allocation = 1,
  queue_creation = 2,
  transfer = 4,  // any command that moves bytes or marks a place
  mapping = 8,   // which is how memory is pinned
  waiting = 16,
  any_call = 31,
};

struct Controls {
  bool fills_pinned_pages = true;  // without the processor, whatever their protection; else as PoCL does
  size_t capacity = 0;             // 0: PoCL's own
  bool admits_capacity = true;     // else it claims to have PoCL's

  // Asked at each call that can fail.
  std::atomic<bool (*)(Call)> fails = nullptr;

  std::atomic<size_t> live_bytes = 0, live_pins = 0, staging_buffers = 0;
};

Controls& controls();

// Makes this the only driver of the process. Before the first call of OpenCL.
void choose();

// Some versions of Linux forbid the way in which the mock reaches protected pages.
bool can_fill_protected_pages();

}  // namespace mock_gpu
