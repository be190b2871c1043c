#include "device/cuda/linked_device.h"

#include "device/cuda/copy_queue.h"
#include "os/range_tree.h"

namespace gpuvm::cuda {
namespace {

constinit os::Mutex mutex(os::Rank::handles);
constinit os::RangeTree linked_memory;

class ManagedBuffer final : public CudaBuffer {
 public:
  using CudaBuffer::CudaBuffer;

  void destroy() override {
    static_cast<LinkedDevice&>(device).free(address());
    os::destroy(this);
  }
};

class ProgramsBuffer final : public CudaBuffer {
 public:
  ProgramsBuffer(LinkedDevice& owner, Address memory, size_t bytes)
      : CudaBuffer(owner, memory, bytes), id_(memory) {
    ++owner.linked_buffers;
    listed_.range = footprint.bytes;
    const os::Locked locked(mutex);
    linked_memory.insert(listed_);
  }

  bool is_freed() const override { return id_.is_freed(); }

  void destroy() override {
    --static_cast<LinkedDevice&>(device).linked_buffers;
    {
      const os::Locked locked(mutex);
      linked_memory.erase(listed_);
    }
    os::destroy(this);
  }

 private:
  AllocationId id_;  // no call can retain the memory
  os::RangeTree::Node listed_;
};

// cuMemFree waits for the whole device, and freeing into a pool does not. This one is gpuvm's own, so that
// taking from it never waits for a stream of the program's.
Pool create_pool(int id) {
  constexpr uint64_t kept_bytes = 64 * MiB;
  const MemoryProperties properties{.device = id};
  Pool pool = nullptr;
  if (cu.cuMemPoolCreate(&pool, &properties) != success) return nullptr;
  int never = 0;
  uint64_t threshold = kept_bytes;
  cu.cuMemPoolSetAttribute(pool, allows_internal_dependencies, &never);
  cu.cuMemPoolSetAttribute(pool, release_threshold, &threshold);
  return pool;
}

}  // namespace

LinkedDevice::LinkedDevice(int its_ordinal, int its_id, Context its_context)
    : CudaDevice(its_id, primary),
      ordinal(its_ordinal),
      primary(its_context),
      previous(latest),
      timeline_(primary) {
  const Current current(primary);
  if (device_has(id, has_memory_pools)) pool_ = create_pool(id);
  latest = this;
}

Buffer* LinkedDevice::allocate(size_t bytes) {
  DeviceAddress memory = 0;
  const auto take = [&](Stream stream) {
    return (pool_ ? cu.cuMemAllocFromPoolAsync(&memory, bytes, pool_, stream)
                  : cu.cuMemAlloc(&memory, bytes)) == success;
  };
  const BorrowedQueue queue(*this);
  if (!queue || !as_cuda(*queue).complete(take)) return nullptr;
  return os::create<ManagedBuffer>(*this, memory, bytes);
}

void LinkedDevice::free(DeviceAddress memory) {
  const auto give = [&](Stream stream) { return cu.cuMemFreeAsync(memory, stream) == success; };
  if (const BorrowedQueue queue(*this); pool_ && queue && as_cuda(*queue).complete(give)) return;
  if (const Current current(context); current) cu.cuMemFree(memory);
}

Buffer& share_buffer(LinkedDevice& device, void* memory, size_t bytes) {
  return *os::create<ProgramsBuffer>(device, address_of(memory), bytes);
}

bool any_linked_buffer(Range addresses) {
  const os::Locked locked(mutex);
  return linked_memory.first_in(addresses);
}

}  // namespace gpuvm::cuda
