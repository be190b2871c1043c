#include "preload/cuda/shadow_device.h"

#include "device/cuda/exportable.h"
#include "memory/device_cache.h"
#include "os/hash.h"
#include "preload/rescue/helper.h"

namespace gpuvm::preload {
namespace {

using cuda::cu;
using cuda::Current;
using cuda::device_of;
using cuda::Exportable;
using cuda::ProgramContext;

constinit os::Mutex creating(os::Rank::contexts);
constinit os::NeverDestroyed<RescueHelper> helper;
constinit std::array<std::atomic<size_t>, 64> bytes_by_device{};

class ShadowBuffer final : public cuda::CudaBuffer {
 public:
  ShadowBuffer(CudaShadows& owner, Address mapped, Exportable memory)
      : CudaBuffer(owner, mapped, memory.size), memory_(memory), for_helper_{memory.device, {}, memory.size} {
    // The program may have chosen its visible devices after the helper's environment was noted.
    if (cu.cuDeviceGetUuid && cu.cuDeviceGetUuid(&for_helper_.uuid, memory.device) == cuda::success)
      for_helper_.device = -1;
    bytes_by_device[memory_.device] += size;
  }

  // It is mapped on its own device only.
  bool copy_from(CopyQueue& queue, Buffer& source, size_t offset, size_t bytes) override {
    return device_of(source).id == memory_.device && CudaBuffer::copy_from(queue, source, offset, bytes);
  }

  bool rescue(size_t offset, Range host) override {
    const Current current(device_of(*this).context);
    if (current && !cuda::has_failed()) return false;
    const int descriptor = memory_.descriptor();
    const bool rescued = helper->rescue(for_helper_, descriptor, offset, host);
    os::sys(SYS_close, descriptor);
    return rescued;
  }

  void destroy() override {
    bytes_by_device[memory_.device] -= size;
    {
      const Current current(device_of(*this).context);
      memory_.unmap(address());
      memory_.release();
    }
    os::destroy(this);
  }

 private:
  Exportable memory_;
  RescuedMemory for_helper_;
};

}  // namespace

CudaShadows::CudaShadows(int its_id, cuda::Context handle)
    : CudaDevice(its_id, own_context_), own_context_(handle) {
  granule = Exportable::granule(id);
  // A result that could not be rescued is not deferred.
  can_export_ = granule && static_cast<size_t>(id) < bytes_by_device.size();
  granule = std::max<size_t>(granule, 1);
  knows_room = true;
}

void CudaShadows::prepare() { helper->prepare(); }

CudaShadows* CudaShadows::of(ProgramContext& program_context) {
  if (program_context.life == ProgramContext::Life::ending || !program_context.handle) return nullptr;
  const os::Locked locked(creating);
  if (!program_context.shadows)
    program_context.shadows = os::create<CudaShadows>(program_context.device, program_context.handle);
  return static_cast<CudaShadows*>(program_context.shadows);
}

// One with a result that is lost has to stay, and must not use its handles again.
void CudaShadows::leave(ProgramContext& program_context) {
  if (program_context.shadows && !leave_device(*program_context.shadows))
    static_cast<CudaShadows*>(std::exchange(program_context.shadows, nullptr))->own_context_.handle = nullptr;
}

void CudaShadows::destroy(ProgramContext& program_context) {
  if (program_context.shadows)
    os::destroy(static_cast<CudaShadows*>(std::exchange(program_context.shadows, nullptr)));
}

size_t CudaShadows::bytes_on(int device) {
  return static_cast<size_t>(device) < bytes_by_device.size() ? bytes_by_device[device].load() : 0;
}

Buffer* CudaShadows::allocate(size_t bytes) {
  const Current current(context);
  const std::optional<Exportable> memory =
      current && can_export_ ? Exportable::create(id, bytes) : std::nullopt;
  if (!memory) return nullptr;
  if (const Address mapped = memory->map()) return os::create<ShadowBuffer>(*this, mapped, *memory);
  memory->release();
  return nullptr;
}

uint64_t CudaShadows::card() {
  cuda::Uuid uuid{};
  if (cu.cuDeviceGetUuid) cu.cuDeviceGetUuid(&uuid, id);
  return os::hash_of(uuid);
}

// Less what the rescue's context would take. A context that has failed has none, so its results are rescued at
// once.
size_t CudaShadows::room() {
  const Current current(context);
  size_t free = 0, total = 0;
  if (!can_export_ || !current || cu.cuMemGetInfo(&free, &total) != cuda::success) return 0;
  const size_t all = free + cached_bytes;
  return all - std::min({all, total / 32, GiB});
}

}  // namespace gpuvm::preload
