// One context of the program's, as a device that gpuvm keeps shadows on.
#pragma once

#include "device/cuda/device.h"
#include "device/cuda/program_context.h"

namespace gpuvm::preload {

class CudaShadows final : public cuda::CudaDevice {
 public:
  // Before the driver starts. Takes the loader's locks.
  static void prepare();

  // Needs a DevicesInUse. Null while the context is ending.
  static CudaShadows* of(cuda::ProgramContext& program_context);

  // These two are for one that is ending, and that no transfer uses.
  static void leave(cuda::ProgramContext& program_context);
  static void destroy(cuda::ProgramContext& program_context);

  // Over all contexts.
  static size_t bytes_on(int device);

  CudaShadows(int id, cuda::Context handle);

  Buffer* allocate(size_t bytes) override;
  size_t room() override;
  uint64_t card() override;
  QueuePosition position() override { return 0; }
  bool fence_at(QueuePosition, FenceRef&) override { return true; }

 private:
  cuda::KnownContext own_context_;
  bool can_export_;
};

}  // namespace gpuvm::preload
