// What the preload library adds to the hooks: shadows.
#pragma once

#include "engine/engine.h"
#include "hooks/cuda/contexts.h"

namespace gpuvm::hooks::cuda {

// The rest of a Copy, as CUDA has it.
struct Transfer : engine::Copy {
  HostLayout on_device;
  Stream stream;
  bool is_async;
};

class FrontEnd {
 public:
  virtual void on_first_call() = 0;

  // Whether the memory is ordinary, and the driver would accept the copy.
  virtual bool can_substitute(const Transfer& transfer) = 0;
  virtual engine::Outcome substitute(const Transfer& transfer) = 0;

  // Fetches all that only the context holds, and frees all that gpuvm made in it. No transfer is using it.
  virtual void leave(ProgramContext& context) = 0;
  virtual void on_destroyed(ProgramContext& context) = 0;

  virtual size_t shadow_bytes_on(int device) = 0;

 protected:
  ~FrontEnd() = default;
};

// Null in a program that only links gpuvm.
inline constinit std::atomic<FrontEnd*> front_end = nullptr;

}  // namespace gpuvm::hooks::cuda
