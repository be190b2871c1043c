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
  mapping = 8,   // and pinning
  waiting = 16,
  any_call = 31,
};

struct Controls {
  std::atomic<bool> follows_pinned_pages = true;  // else it only pretends to pin, from now on
  size_t capacity = 0;                            // 0: PoCL's own
  bool admits_capacity = true;                    // else it claims to have PoCL's

  // Other drivers' ways. The first two are read when the loader opens the mock.
  bool has_icd_2_table = false;   // with no native kernels or pipes, and clEnqueueFillImage by name only
  bool has_old_platform = false;  // a second one, of OpenCL 1.1, which makes contexts only by type
  bool has_system_svm = false;
  bool builds_on_a_thread = false;     // if the build has a callback
  bool ignores_image_offsets = false;  // in copies between images and buffers, as rusticl 25 mishandles them

  // Asked at each call that can fail.
  std::atomic<bool (*)(Call)> fails = nullptr;

  std::atomic<size_t> live_bytes = 0, staging_buffers = 0;
  std::atomic<size_t> live_pins = 0, pinned_bytes = 0, pins_made = 0;
};

Controls& controls();

// Calls the newest context's error callback, under a lock that every download needs. A refused allocation does.
void report_error(const char* text);

// Makes this the only driver of the process. Before the first call of OpenCL.
void choose();

// The mock pins with io_uring, which a sandbox or RLIMIT_MEMLOCK may forbid.
bool can_pin();

}  // namespace mock_gpu
