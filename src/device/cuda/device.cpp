#include "device/cuda/device.h"

#include "device/transfer.h"
#include "stats/counters.h"

namespace gpuvm::cuda {
namespace {

class CudaCopyQueue final : public CopyQueue {
 public:
  CudaCopyQueue(const PrimaryContext& context, Stream stream) : context_(context), stream_(stream) {}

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
  const PrimaryContext& context_;
  Stream stream_;
  Event start_ = nullptr, end_ = nullptr;
};

CudaCopyQueue& as_cuda(CopyQueue& queue) { return static_cast<CudaCopyQueue&>(queue); }

DeviceAddress address_in(const Buffer& buffer, size_t offset) { return address_of(buffer.handle) + offset; }

class CudaBuffer final : public Buffer {
 public:
  CudaBuffer(CudaDevice& owner, void* memory, size_t bytes, bool owned)
      : Buffer(owner, memory, bytes), owned_(owned), id_(owned ? 0 : address_of(memory)) {
    if (!owned) ++owner.linked_buffers;
  }

  bool is_freed() const { return id_.is_freed(); }

  bool transfer(CopyQueue& queue, Direction direction, size_t offset, Range host) override {
    if (is_freed()) return false;
    const DeviceAddress there = address_in(*this, offset);
    return as_cuda(queue).complete_copy([&](Stream stream) {
      return (direction == Direction::upload
                  ? cu.cuMemcpyHtoDAsync(there, host.data(), host.size(), stream)
                  : cu.cuMemcpyDtoHAsync(host.data(), there, host.size(), stream)) == success;
    });
  }

  bool copy_from(CopyQueue& queue, Buffer& source, size_t offset, size_t bytes) override {
    return as_cuda(queue).complete_copy([&](Stream stream) {
      return enqueue_copy(stream, source, offset, *this, {offset, offset + bytes});
    });
  }

  void destroy() override {
    if (owned_)
      device_of(*this).free(address_in(*this, 0));
    else
      --device_of(*this).linked_buffers;
    os::destroy(this);
  }

 private:
  bool owned_;
  AllocationId id_;  // of the program's memory, which no call can retain
};

// cuMemFree waits for the whole device, and freeing into a pool does not. This one is gpuvm's own, so that
// taking from it never waits for a stream of the program's.
Pool create_pool(int id) {
  constexpr uint64_t kept_bytes = 64 * MiB;
  const PoolProperties properties{.device = id};
  Pool pool = nullptr;
  if (cu.cuMemPoolCreate(&pool, &properties) != success) return nullptr;
  int never = 0;
  uint64_t threshold = kept_bytes;
  cu.cuMemPoolSetAttribute(pool, allows_internal_dependencies, &never);
  cu.cuMemPoolSetAttribute(pool, release_threshold, &threshold);
  return pool;
}

}  // namespace

CudaDevice::CudaDevice(int its_ordinal, int id, Context its_context)
    : ordinal(its_ordinal), context(its_context), timeline_(context) {
  const Current current(context);
  const auto holds = [&](DeviceAttribute attribute) {
    int value = 0;
    return cu.cuDeviceGetAttribute(&value, attribute, id) == success && value;
  };
  shares_host_memory = holds(is_integrated);
  frees_at_once = can_be_reset = true;
  cu.cuDeviceTotalMem(&memory_bytes, id);
  if (holds(has_memory_pools)) pool_ = create_pool(id);
}

CopyQueue* CudaDevice::create_copy_queue() {
  const Current current(context);
  Stream stream = nullptr;
  if (!current || cu.cuStreamCreate(&stream, non_blocking_stream) != success) return nullptr;
  return os::create<CudaCopyQueue>(context, stream);
}

Buffer* CudaDevice::allocate(size_t bytes) {
  DeviceAddress memory = 0;
  const auto take = [&](Stream stream) {
    return (pool_ ? cu.cuMemAllocFromPoolAsync(&memory, bytes, pool_, stream)
                  : cu.cuMemAlloc(&memory, bytes)) == success;
  };
  const BorrowedQueue queue(*this);
  if (!queue || !as_cuda(*queue).complete(take)) return nullptr;
  return os::create<CudaBuffer>(*this, reinterpret_cast<void*>(memory), bytes, true);
}

void CudaDevice::free(DeviceAddress memory) {
  const auto give = [&](Stream stream) { return cu.cuMemFreeAsync(memory, stream) == success; };
  if (const BorrowedQueue queue(*this); pool_ && queue && as_cuda(*queue).complete(give)) return;
  if (const Current current(context); current) cu.cuMemFree(memory);
}

void* CudaDevice::pin(Range bytes) {
  const Current current(context);
  return current && cu.cuMemHostRegister(bytes.data(), bytes.size(), 0) == success ? bytes.data() : nullptr;
}

void CudaDevice::unpin(void* pin) {
  if (const Current current(context); current) cu.cuMemHostUnregister(pin);
}

Buffer& share_buffer(CudaDevice& device, void* memory, size_t bytes) {
  return *os::create<CudaBuffer>(device, memory, bytes, false);
}

bool is_gone(const Buffer& buffer) {
  return static_cast<const CudaBuffer&>(buffer).is_freed() || device_of(buffer).context.was_reset();
}

bool enqueue_copy(Stream stream, Buffer& from, size_t from_offset, Buffer& to, Range offsets) {
  if (is_gone(from) || is_gone(to)) return false;
  const DeviceAddress source = address_in(from, from_offset);
  const DeviceAddress target = address_in(to, offsets.begin);
  if (&from.device == &to.device)
    return cu.cuMemcpyDtoDAsync(target, source, offsets.size(), stream) == success;
  return cu.cuMemcpyPeerAsync(target, device_of(to).context.handle, source, device_of(from).context.handle,
                              offsets.size(), stream) == success;
}

}  // namespace gpuvm::cuda
