// Events that the program holds and gpuvm must know of: its own user events, and those of substituted calls.
#pragma once

#include <span>

#include "device/device.h"
#include "device/opencl/driver.h"

namespace gpuvm::preload {

// A reference, for the program, to the event of the last of several commands, which will answer as if it were
// that of one command of this type.
cl_event present_as(cl_command_type type, const FenceRef& first, const FenceRef& last);

void note_awaited(std::span<const cl_event> events);

// Finds the wait list, if there is one, among the arguments of a call. Its length comes just before it.
template <class... Arguments>
void note_wait_list(Arguments... arguments) {
  cl_uint length = 0;
  const auto look_at = [&]<class Argument>([[maybe_unused]] Argument argument) {
    if constexpr (std::is_same_v<Argument, cl_uint>) length = argument;
    if constexpr (std::is_same_v<Argument, const cl_event*>)
      if (argument) note_awaited({argument, length});
  };
  (look_at(arguments), ...);
}

// As the program's own calls.
cl_int retain_event(cl_event event);
cl_int release_event(cl_event event);

}  // namespace gpuvm::preload
