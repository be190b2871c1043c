#include <gpuvm.h>

#include "injection/scenario.h"
#include "mock_gpu/driver.h"
#include "support/counters.h"
#include "support/device.h"
#include "support/unguarded.h"

namespace injection {
namespace {

using namespace support;

constexpr size_t bytes = 256 * KiB, row_bytes = 3 * KiB, pitch = 4 * KiB, middle_row = bytes / pitch / 2;
constexpr Word result = 7;

Word* neighbour = nullptr;
Word last_written = 0;

// At each call of the driver. A raw system call writes only if the page allows it, and never faults.
bool write_beside(mock_gpu::Call) {
  if (support::unguarded_call(SYS_getrandom, neighbour, sizeof *neighbour, 0) > 0) last_written = *neighbour;
  return false;
}

}  // namespace

bool run_neighbour_scenario(void (*arm)()) {
  cl_device_id id = platform_devices().front();
  cl_context context = create(clCreateContext, nullptr, 1, &id, nullptr, nullptr);
  cl_command_queue queue = create(clCreateCommandQueue, context, id, 0);
  cl_mem buffer = create(clCreateBuffer, context, CL_MEM_READ_WRITE, bytes, nullptr);
  const Words words = fill(mapped_words(bytes), 1);
  Word* const row = &words[words_in(middle_row * pitch)];
  neighbour = row + words_in(row_bytes);
  last_written = *neighbour;
  const auto compute = [&](size_t offset, size_t size) {
    REQUIRE_CL(clEnqueueFillBuffer(queue, buffer, &result, sizeof result, offset, size, 0, nullptr, nullptr));
    mock_gpu::controls().fails = write_beside;
    arm();
  };

  if (is_preloaded()) {
    compute(0, bytes);
    REQUIRE_CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, middle_row * pitch + row_bytes, words.data(), 0,
                                   nullptr, nullptr));
  } else {
    REQUIRE(gpuvm_init(1, reinterpret_cast<void**>(&queue), GPUVM_OPENCL) == 0);
    REQUIRE(gpuvm_link(words.data(), bytes, 0, buffer, GPUVM_ON_HOST) == 0);
    REQUIRE(gpuvm_kernel_begin_range(row, row_bytes, 0, GPUVM_READ_WRITE) == 0);
    compute(middle_row * pitch, row_bytes);
    REQUIRE(gpuvm_kernel_end_range(row, row_bytes, 0) == 0);
  }
  mock_gpu::controls().fails = nullptr;
  REQUIRE_THAT(*row, ==, result);
  REQUIRE_THAT(*neighbour, ==, last_written);
  return true;
}

}  // namespace injection
