#pragma once

#include "device/cuda/context.h"
#include "device/transfer.h"
#include "stats/counters.h"

namespace gpuvm::cuda {

class CudaCopyQueue final : public CopyQueue {
 public:
  CudaCopyQueue(const KnownContext& context, Stream stream) : context_(context), stream_(stream) {}

  // Returns when the command that `enqueue` puts in the stream is done.
  template <class Enqueue>
  bool complete(Enqueue enqueue) {
    const Current current(context_);
    return current && enqueue(stream_) && cu.cuStreamSynchronize(stream_) == success;
  }

  template <class Enqueue>
  bool complete_copy(Enqueue enqueue) {
    if (!timing_enabled) return complete(enqueue);
    const Current current(context_);
    const auto stamp = [&](Event& event) {
      return (event || cu.cuEventCreate(&event, 0) == success) && cu.cuEventRecord(event, stream_) == success;
    };
    if (!complete([&](Stream stream) { return stamp(start_) && enqueue(stream) && stamp(end_); })) return false;
    float milliseconds = 0;
    cu.cuEventElapsedTime(&milliseconds, start_, end_);
    count(Counter::device_copy_ns, static_cast<uint64_t>(milliseconds * 1e6));
    return true;
  }

  char* allocate_staging(size_t bytes) override {
    const Current current(context_);
    void* memory = nullptr;
    return current && cu.cuMemHostAlloc(&memory, bytes, 0) == success ? static_cast<char*>(memory) : nullptr;
  }

  void destroy() override {
    if (const Current current(context_); current) {
      if (staging) cu.cuMemFreeHost(staging);
      for (Event event : {start_, end_})
        if (event) cu.cuEventDestroy(event);
      cu.cuStreamDestroy(stream_);
    }
    os::destroy(this);
  }

 private:
  const KnownContext& context_;
  Stream stream_;
  Event start_ = nullptr, end_ = nullptr;
};

inline CudaCopyQueue& as_cuda(CopyQueue& queue) { return static_cast<CudaCopyQueue&>(queue); }

}  // namespace gpuvm::cuda
