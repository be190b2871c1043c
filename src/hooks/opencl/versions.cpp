#include "hooks/opencl/versions.h"

#include <atomic>

#include "os/range.h"

namespace gpuvm::hooks::versions {
namespace {

using opencl::info;

// Buffers that share a counter only lose proofs.
constinit std::array<std::atomic<uint64_t>, 1024> writes{};
constinit std::atomic<uint64_t> kernels = 0;
constinit std::atomic<uint64_t> anything = 0;
constinit std::atomic<bool> relatives_exist = false;

cl_mem root_of(cl_mem memory) {
  while (cl_mem parent = relatives_exist ? info<cl_mem>(memory, CL_MEM_ASSOCIATED_MEMOBJECT) : nullptr)
    memory = parent;
  return memory;
}

std::atomic<uint64_t>& writes_to(cl_mem root) { return writes[address_of(root) * 0x9e37'79b9'7f4a'7c15 >> 54]; }

}  // namespace

std::optional<engine::BufferVersion> of(cl_mem buffer) {
  cl_mem root = root_of(buffer);
  const auto flags = info<cl_mem_flags>(root, CL_MEM_FLAGS);
  if (flags & CL_MEM_USE_HOST_PTR) return {};
  return engine::BufferVersion{writes_to(root) + anything, flags & CL_MEM_READ_ONLY ? 0 : kernels.load(), root};
}

void note_write(cl_mem memory) { ++writes_to(root_of(memory)); }
void note_kernel() { ++kernels; }
void note_anything() { ++anything; }

void note_relatives() { relatives_exist = true; }

}  // namespace gpuvm::hooks::versions
