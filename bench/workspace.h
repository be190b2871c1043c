// What a workload works with. All of it is allocated, committed and compiled before the clock starts.
#pragma once

#include <vector>

#include "support/device.h"

namespace bench {

using namespace support;

// One malloc, as in a real program: heap_words() makes many more where blocks begin at a page.
Words new_array(size_t bytes);

enum class HostMemory { none, heap, pinned };

struct Workspace {
  // Skips if the device has no room.
  Workspace(size_t array_bytes, unsigned step_count, HostMemory memory, bool with_input);

  // These keep the account of transfer calls below.
  void upload(cl_mem to, ConstWords from, cl_bool blocking = CL_TRUE);
  void download(Words to, cl_mem from, cl_bool blocking = CL_TRUE);

  Device device;
  size_t bytes;
  unsigned steps;
  Words state, input;       // the result, and an input that never changes
  std::vector<Words> kept;  // what the workload allocated and did not free
  cl_mem state_buffer, input_buffer = nullptr;
  uint64_t observed = 0;  // a digest of what the host read along the way

  double seconds_in_transfers = 0;
  size_t bytes_in_transfers = 0;
};

}  // namespace bench
