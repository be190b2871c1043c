#include "bench/workspace.h"

#include <cstdlib>

#include "bench/measure.h"

namespace bench {
namespace {

Words host_words(const Device& device, size_t bytes, HostMemory memory) {
  if (memory == HostMemory::heap) return new_array(bytes);
  void* view = create(clEnqueueMapBuffer, device.queue, device.buffer(bytes, CL_MEM_ALLOC_HOST_PTR), CL_TRUE,
                      CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr);
  return {static_cast<Word*>(view), words_in(bytes)};
}

}  // namespace

Words new_array(size_t bytes) {
  auto* const block = static_cast<Word*>(malloc(bytes));
  REQUIRE(block);
  return {block, words_in(bytes)};
}

Workspace::Workspace(size_t array_bytes, unsigned step_count, HostMemory memory, bool with_input)
    : device(Device::open()), bytes(array_bytes), steps(step_count) {
  constexpr size_t most_buffers = 4;
  if (bytes > info<cl_ulong>(clGetDeviceInfo, device.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE) ||
      bytes > info<cl_ulong>(clGetDeviceInfo, device.id, CL_DEVICE_GLOBAL_MEM_SIZE) / most_buffers)
    skip("too large for the device");

  kept.reserve(steps);
  if (memory != HostMemory::none) state = fill(host_words(device, bytes, memory), 1);
  state_buffer = device.buffer(bytes);
  device.fill(state_buffer, 0);
  device.stir(state_buffer);
  if (with_input && memory != HostMemory::none) {
    input = fill(host_words(device, bytes, memory), 2);
    input_buffer = device.buffer(bytes, CL_MEM_READ_ONLY);
    REQUIRE_CL(clEnqueueCopyBuffer(device.queue, state_buffer, input_buffer, 0, 0, bytes, 0, nullptr, nullptr));
    device.add(state_buffer, input_buffer);
  }
  device.finish();
}

void Workspace::upload(cl_mem to, ConstWords from, cl_bool blocking) {
  seconds_in_transfers += seconds_of([&] { device.upload(to, from, blocking); });
  bytes_in_transfers += from.size_bytes();
}

void Workspace::download(Words to, cl_mem from, cl_bool blocking) {
  seconds_in_transfers += seconds_of([&] { device.download(to, from, blocking); });
  bytes_in_transfers += to.size_bytes();
}

}  // namespace bench
