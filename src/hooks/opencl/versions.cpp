#include "hooks/opencl/versions.h"

#include <atomic>

#include "os/range.h"

namespace gpuvm::hooks::versions {
namespace {

using opencl::info;

// Buffers that share a record only lose proofs.
struct History {
  std::atomic<uint64_t> writes;
  std::atomic<int> sharers;
};
constinit std::array<History, 1024> histories{};
constinit std::atomic<uint64_t> kernels = 0;
constinit std::atomic<uint64_t> anything = 0;
constinit std::atomic<bool> relatives_exist = false, is_distrusted = false;

cl_mem root_of(cl_mem memory) {
  while (cl_mem parent = relatives_exist ? info<cl_mem>(memory, CL_MEM_ASSOCIATED_MEMOBJECT) : nullptr)
    memory = parent;
  return memory;
}

History& history_of(cl_mem root) { return histories[address_of(root) * 0x9e37'79b9'7f4a'7c15 >> 54]; }

// Any other flag may put the bytes where the host, or another device, reaches them with no command.
constexpr cl_mem_flags ordinary_flags = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY |
                                        CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY |
                                        CL_MEM_HOST_NO_ACCESS;

}  // namespace

std::optional<engine::BufferVersion> of(cl_mem buffer) {
  if (is_distrusted) return {};
  cl_mem root = root_of(buffer);
  const History& history = history_of(root);
  if (history.sharers || info<cl_mem_flags>(root, CL_MEM_FLAGS) & ~ordinary_flags) return {};
  return engine::BufferVersion{history.writes + anything, kernels, root};
}

void note_write(cl_mem memory) { ++history_of(root_of(memory)).writes; }

void begin_sharing(cl_mem memory) {
  History& history = history_of(root_of(memory));
  ++history.sharers;
  ++history.writes;
}

void end_sharing(cl_mem memory) {
  History& history = history_of(root_of(memory));
  ++history.writes;
  --history.sharers;
}

void note_kernel() { ++kernels; }
void note_anything() { ++anything; }

void distrust_all() { is_distrusted = true; }

void note_relatives() { relatives_exist = true; }

}  // namespace gpuvm::hooks::versions
