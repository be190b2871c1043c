#pragma once

#include "stats/recording.h"

namespace gpuvm {

// As find_stack_of_touch, for a guard. It works on gpuvm's own stack, since the caller may be a small fibre.
StackId stack_of_caller();

}  // namespace gpuvm
