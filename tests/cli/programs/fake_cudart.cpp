// Stands in for CUDA's runtime, which cannot start on the mock driver. It has no lines, and names of that kind.
#include "fake_cudart.h"

#include "rig/cuda_calls.h"

extern "C" {

void libcudart_static_4d8b33a1(void* to, const void* from, size_t bytes, Direction direction) {
  if (direction == Direction::to_device)
    CUDA("cuMemcpyHtoD_v2", to, from, bytes);
  else
    CUDA("cuMemcpyDtoH_v2", to, from, bytes);
}

void cudaMemcpy(void* to, const void* from, size_t bytes, Direction direction) {
  libcudart_static_4d8b33a1(to, from, bytes, direction);
}

}  // extern "C"
