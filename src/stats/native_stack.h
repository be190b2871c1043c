// Unwinding this thread's stack, with the libgcc that libc loads for `backtrace`. It takes no lock of the
// loader's since glibc 2.35, unlike libunwind.
#pragma once

#include <span>

#include "os/objects.h"
#include "stats/recording.h"

namespace gpuvm {

// The frame at which a stack begins. It has to be live while the stack is read.
struct Origin {
  Address instruction, stack_pointer;

  // A function's caller. The function must not be inlined.
  [[gnu::always_inline]] static Origin of_caller() {
    return {address_of(__builtin_return_address(0)), address_of(__builtin_dwarf_cfa())};
  }
};

// Where a stack's return addresses lay. From the same origin, the stack is the same while they all do.
struct Trail {
  struct Step {
    Address place, return_address;
  };
  std::array<Step, 32> steps;
  size_t size = 0;
  bool is_whole = true;  // else a signal's frame has broken it

  bool is_intact() const;
};

// Makes libc load it. The second is then for each loaded object.
void load_unwinder();
void adopt_if_unwinder(const os::Object& object);

// Leaves out gpuvm's own frames, and stops at the first address for which `is_end` holds.
void read_native_stack(Origin origin, bool (*is_end)(Address), std::span<Recording::Frame> frames,
                       Trail& trail);

}  // namespace gpuvm
