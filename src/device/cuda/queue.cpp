#include "device/cuda/queue.h"

namespace gpuvm::cuda {
namespace {

class CudaQueue final : public Queue {
 public:
  CudaQueue(const PrimaryContext& context, Stream stream)
      : Queue(stream), context_(context), current_(context) {}

  bool is_usable() {
    Context owner = nullptr;
    int capturing = 0;
    return current_ && cu.cuStreamIsCapturing(stream(), &capturing) == success && !capturing &&
           cu.cuStreamGetCtx(stream(), &owner) == success && owner == context_.handle;
  }

  // The host itself waits for a fence that is no event. A stream that waited for the host would deadlock with
  // any call that waits for the device while it holds the driver's locks, as a kernel's first launch may.
  bool wait_for(std::span<const FenceRef> fences) override {
    return std::all_of(fences.begin(), fences.end(), [&](const FenceRef& fence) {
      auto* const event = static_cast<Event>(fence.native());
      return event ? cu.cuStreamWaitEvent(stream(), event, 0) == success : fence.wait();
    });
  }

  FenceRef record() override { return record_event(context_, stream()); }

  bool reaches(const Buffer&) override { return true; }

  bool copy(Buffer& from, size_t from_offset, Buffer& to, Range offsets) override {
    return enqueue_copy(stream(), from, from_offset, to, offsets);
  }

  void destroy() override { os::destroy(this); }

 private:
  Stream stream() const {
    return address_of(handle) <= named_legacy_stream ? context_.legacy_or_stand_in()
                                                     : static_cast<Stream>(handle);
  }

  const PrimaryContext& context_;
  Current current_;
};

}  // namespace

Queue* name_queue(LinkedDevice& device, Stream stream) {
  auto* queue = os::create<CudaQueue>(device.primary, stream);
  if (queue->is_usable()) return queue;
  queue->destroy();
  return nullptr;
}

}  // namespace gpuvm::cuda
