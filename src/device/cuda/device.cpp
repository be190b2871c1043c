#include "device/cuda/device.h"

#include "device/cuda/copy_queue.h"
#include "device/cuda/program_context.h"

namespace gpuvm::cuda {

CudaDevice::CudaDevice(int its_id, const KnownContext& its_context) : id(its_id), context(its_context) {
  driven_by = DeviceApi::cuda;
  shares_host_memory = device_has(id, is_integrated);
  frees_at_once = true;
  cu.cuDeviceTotalMem(&memory_bytes, id);
}

CopyQueue* CudaDevice::create_copy_queue() {
  const Current current(context);
  Stream stream = nullptr;
  if (!current || cu.cuStreamCreate(&stream, non_blocking_stream) != success) return nullptr;
  return os::create<CudaCopyQueue>(context, stream);
}

void* CudaDevice::pin(Range bytes) {
  const Current current(context);
  return current && cu.cuMemHostRegister(bytes.data(), bytes.size(), 0) == success ? bytes.data() : nullptr;
}

void CudaDevice::unpin(void* pin) {
  if (const Current current(context); current)
    if (const IdleContext idle(context.handle); idle) cu.cuMemHostUnregister(pin);
}

bool CudaBuffer::transfer(CopyQueue& queue, Direction direction, size_t offset, Range host) {
  if (is_freed()) return false;
  const DeviceAddress there = address() + offset;
  return as_cuda(queue).complete_copy([&](Stream stream) {
    return (direction == Direction::upload
                ? cu.cuMemcpyHtoDAsync(there, host.data(), host.size(), stream)
                : cu.cuMemcpyDtoHAsync(host.data(), there, host.size(), stream)) == success;
  });
}

bool CudaBuffer::copy_from(CopyQueue& queue, Buffer& source, size_t offset, size_t bytes) {
  return as_cuda(queue).complete_copy([&](Stream stream) {
    return enqueue_copy(stream, source, offset, *this, {offset, offset + bytes});
  });
}

bool is_gone(const Buffer& buffer) {
  return static_cast<const CudaBuffer&>(buffer).is_freed() || device_of(buffer).context.was_reset();
}

bool enqueue_copy(Stream stream, Buffer& from, size_t from_offset, Buffer& to, Range offsets) {
  if (is_gone(from) || is_gone(to)) return false;
  const DeviceAddress source = address_of(from.handle) + from_offset;
  const DeviceAddress target = address_of(to.handle) + offsets.begin;
  if (device_of(from).id == device_of(to).id)
    return cu.cuMemcpyDtoDAsync(target, source, offsets.size(), stream) == success;
  return cu.cuMemcpyPeerAsync(target, device_of(to).context.handle, source, device_of(from).context.handle,
                              offsets.size(), stream) == success;
}

}  // namespace gpuvm::cuda
