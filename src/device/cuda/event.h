#pragma once

#include "device/cuda/context.h"
#include "device/device.h"

namespace gpuvm::cuda {

// A fence whose native() is an event that has been recorded.
class EventFence : public Fence {
 public:
  explicit EventFence(const KnownContext& context) : context_(context) {}

  bool is_done() override { return ask(cu.cuEventQuery) == success; }
  bool has_failed() override;
  bool wait() override { return ask(cu.cuEventSynchronize) == success; }

 protected:
  ~EventFence() = default;
  const KnownContext& context() const { return context_; }

  // Does without the driver, if it can tell that the work is done.
  virtual bool is_known_done() { return done_; }

 private:
  Result ask(Result (*question)(Event));

  const KnownContext& context_;
  std::atomic<bool> done_ = false;
};

// Completes when all that is in the stream now has. Empty if the driver refuses. The context is current.
FenceRef record_event(const KnownContext& context, Stream stream);

// The same for the lists that all drivers share: it shows no native event, and counts among the context's lent
// fences.
FenceRef record_for_any_driver(KnownContext& context, Stream stream);

// Waits for all that a command in the stream would follow. False if any of it failed. The context is current.
bool await_stream(const KnownContext& context, Stream stream);

// Whether all that is done, or soon is.
bool is_idle_within(const KnownContext& context, Stream stream, uint64_t patience_ns);

// A fence for all streams, none of which may be capturing. Empty before CUDA 12.5.
FenceRef record_all(const KnownContext& context);

}  // namespace gpuvm::cuda
