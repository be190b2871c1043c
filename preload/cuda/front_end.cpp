#include "preload/cuda/front_end.h"

#include "engine/device_lock.h"
#include "hooks/cuda/driver.h"
#include "memory/lifecycle.h"
#include "preload/cuda/command_stream.h"
#include "preload/cuda/shadow_device.h"
#include "preload/first_use.h"
#include "preload/loader/survey.h"

namespace gpuvm::preload {
namespace {

using cuda::MemoryType;
using cuda::ProgramContext;
using hooks::cuda::current_context;
using hooks::cuda::Transfer;

class CudaFrontEnd final : public hooks::cuda::FrontEnd {
  void on_first_call() override {
    watch_loader();
    open_runtime();
    CudaShadows::prepare();
  }

  bool can_substitute(const Transfer& transfer) override {
    const ProgramContext* const context = current_context();
    return context && cuda::Memory(transfer.host.first).type == MemoryType::ordinary &&
           is_regular(transfer, *context);
  }

  engine::Outcome substitute(const Transfer& transfer) override {
    if (level == Level::untouched) return {false, Bypass::stepped_down};
    const DriverScope in_driver;
    ProgramContext* const context = current_context();
    if (!context || !is_regular(transfer, *context)) return {};
    // Again, now that the driver has registered its own handlers.
    if (!has_copied_.exchange(true) && runtime_has_started()) settle_at_exit();
    const MemoryType type = cuda::Memory(transfer.host.first).type;
    if (type == MemoryType::ordinary) return preload::substitute(transfer, *context);
    if (const engine::DevicesInUse devices(false); devices && type == MemoryType::host)
      if (const Device* device = CudaShadows::of(*context)) engine::note_pinned_copy(transfer, *device);
    return {false, Bypass::own_pinned};
  }

  void leave(ProgramContext& context) override { CudaShadows::leave(context); }
  void on_destroyed(ProgramContext& context) override { CudaShadows::destroy(context); }
  size_t shadow_bytes_on(int device) override { return CudaShadows::bytes_on(device); }

  std::atomic<bool> has_copied_ = false;
};

[[gnu::constructor]] void look_at_load() { look_for_cuda(); }

}  // namespace

void look_for_cuda() {
  static constinit CudaFrontEnd front_end;
  hooks::cuda::front_end = &front_end;
  hooks::cuda::hook_loaded_driver();
}

}  // namespace gpuvm::preload
