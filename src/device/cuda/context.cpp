#include "device/cuda/context.h"

namespace gpuvm::cuda {

uint64_t AllocationId::id_at(DeviceAddress address) {
  uint64_t id = 0;
  PointerAttribute name = buffer_id;
  void* value = &id;
  return address && cu.cuPointerGetAttributes(1, &name, &value, address) == success ? id : 0;
}

PrimaryContext::PrimaryContext(Context context) : KnownContext(context) {
  const Current current(*this);
  if (DeviceAddress address = 0; cu.cuMemAlloc(&address, 1) == success) canary_ = AllocationId(address);
  if (Stream stream = nullptr; cu.cuStreamCreate(&stream, blocking_stream) == success) stand_in_ = stream;
}

// The legacy stream waits for all blocking streams, so it cannot be used while one is capturing; only this
// question is harmless. Work in a blocking stream still follows all earlier legacy work, and precedes all
// later.
Stream PrimaryContext::legacy_or_stand_in() const {
  int status = 0;
  return cu.cuStreamIsCapturing(legacy_stream, &status) == implicit_capture ? stand_in_ : legacy_stream;
}

Current::Current(const KnownContext& context)
    : pushed_(context.handle && !context.was_reset() && cu.cuCtxPushCurrent(context.handle) == success) {
  if (pushed_) cu.cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

Current::~Current() {
  if (!pushed_) return;
  cu.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  Context popped = nullptr;
  cu.cuCtxPopCurrent(&popped);
}

}  // namespace gpuvm::cuda
