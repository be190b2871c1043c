#include "device/opencl/own_pages.h"

#include "device/device.h"
#include "os/pages.h"

namespace gpuvm::opencl {
namespace {

void unmap(cl_mem, void* record) {
  os::unmap(*static_cast<Range*>(record));
  os::destroy(static_cast<Range*>(record));
  --dying_buffers;
}

// Static, since nobody waits for the probe's command.
struct alignas(4 * KiB) Probe {
  std::atomic<char> filled;
};
constexpr size_t most_devices = 8;
constinit std::array<std::atomic<cl_device_id>, most_devices> probed{};
constinit std::array<Probe, most_devices> probes{};

}  // namespace

OwnPages create_on_own_pages(cl_context context, size_t bytes) {
  const size_t unit = os::page_size_for(bytes);
  const Range mapped = os::map_aligned(unit, align_up(bytes, unit));
  if (mapped.empty()) return {};
  auto* pages = os::create<Range>(mapped);
  if (unit == os::huge_page_size) os::prefer_huge_pages(mapped);
  char* const first = mapped.data();
  const Api& cl = api(context);
  cl_mem memory = cl.clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, first, nullptr);
  if (memory && cl.clSetMemObjectDestructorCallback(memory, unmap, pages) == CL_SUCCESS) return {memory, first};
  if (memory) cl.clReleaseMemObject(memory);
  ++dying_buffers;
  unmap(nullptr, pages);
  return {};
}

const std::atomic<char>* probe_in_place(cl_command_queue queue) {
  static constinit std::atomic<char> never = 0;
  auto* root = info<cl_device_id>(queue, CL_QUEUE_DEVICE);
  while (auto* parent = info<cl_device_id>(root, CL_DEVICE_PARENT_DEVICE)) root = parent;
  for (size_t slot = 0; slot < most_devices; ++slot) {
    cl_device_id seen = nullptr;
    if (!probed[slot].compare_exchange_strong(seen, root) && seen != root) continue;
    const Api& cl = api(queue);
    cl_mem memory = seen ? nullptr
                         : cl.clCreateBuffer(info<cl_context>(queue, CL_QUEUE_CONTEXT), CL_MEM_USE_HOST_PTR,
                                             sizeof(Probe), &probes[slot], nullptr);
    if (memory) {
      const char one = 1;
      cl.clEnqueueFillBuffer(queue, memory, &one, 1, 0, 1, 0, nullptr, nullptr);
      cl.clFlush(queue);
      cl.clReleaseMemObject(memory);
    }
    return &probes[slot].filled;
  }
  return &never;
}

}  // namespace gpuvm::opencl
