// This thread's native frames, as a Recording has them.
#pragma once

#include <span>

#include "os/unwinder.h"
#include "stats/recording.h"

namespace gpuvm {

// Where a stack's return addresses lay. From the same innermost frame, the stack is the same while they all do.
struct Trail {
  struct Step {
    Address place, return_address;
  };
  std::array<Step, 40> steps;
  size_t size = 0;

  bool is_intact() const;
};

// glibc 2.34 has no way to find a library without the loader's lock.
enum class Locking : bool { never, where_needed };

// Leaves out gpuvm's own frames, and stops at the first address for which `is_end` holds.
Trail read_native_stack(os::Registers registers, Locking locking, bool (*is_end)(Address),
                        std::span<Recording::Frame> frames);

}  // namespace gpuvm
