// The ways in which a case can be run. A suite chooses some, and a case may narrow that choice.
#pragma once

#include <cstdint>

namespace support {

using Modes = uint32_t;

namespace mode {

// One bit for each row of mode_table.
enum : Modes {
  // An unmodified OpenCL program. `make test` leaves plain and auto_cold to `make test-full`.
  plain = 1 << 0,  // without gpuvm: shows only that the case is a correct program
  lazy_remap = 1 << 1,
  lazy_stop = 1 << 2,
  auto_gpu = 1 << 3,   // on a discrete device, past the policy's warm-up; the case must defer a transfer
  auto_cold = 1 << 4,  // on the default device, with no warm-up; most transfers pass through

  // A program that links gpuvm.
  linked = 1 << 5,  // the case opens its own device
  opencl_remap = 1 << 6,
  opencl_stop = 1 << 7,
  opencl_dlopen = 1 << 8,
  opencl_two_contexts = 1 << 9,
  opencl_out_of_order = 1 << 10,
  mock_cuda_remap = 1 << 11,
  mock_cuda_stop = 1 << 12,
  mock_cuda_dlopen = 1 << 13,
  cuda_remap = 1 << 14,
  cuda_stop = 1 << 15,
  cuda_dlopen = 1 << 16,

  // An unmodified CUDA program. `make test` leaves the plain ones to `make test-full`.
  mock_cuda_plain = 1 << 17,
  mock_cuda_lazy = 1 << 18,
  mock_cuda_lazy_stop = 1 << 19,
  mock_cuda_auto = 1 << 20,
  cuda_plain = 1 << 21,
  cuda_lazy = 1 << 22,
  cuda_auto = 1 << 23,
};

constexpr Modes all = ~Modes{0};
constexpr Modes lazy = lazy_remap | lazy_stop;
constexpr Modes preloaded = lazy | auto_gpu | auto_cold;
constexpr Modes opencl = opencl_remap | opencl_stop | opencl_dlopen | opencl_two_contexts | opencl_out_of_order;
constexpr Modes mock_cuda = mock_cuda_remap | mock_cuda_stop | mock_cuda_dlopen;
constexpr Modes real_cuda = cuda_remap | cuda_stop | cuda_dlopen;  // registered only where there is a GPU
constexpr Modes cuda = mock_cuda | real_cuda;
constexpr Modes unguarded = opencl_dlopen | mock_cuda_dlopen | cuda_dlopen;  // gpuvm is loaded after libc
constexpr Modes on_mock_driver = mock_cuda_plain | mock_cuda_lazy | mock_cuda_lazy_stop | mock_cuda_auto;
constexpr Modes on_real_driver = cuda_plain | cuda_lazy | cuda_auto;  // likewise only where there is a GPU
constexpr Modes cuda_program = on_mock_driver | on_real_driver;

}  // namespace mode

struct Mode {
  Modes bit;
  const char* name;
  const char* publisher = "remap";
  const char* policy = "";  // empty: no preload

  bool is(Modes modes) const { return bit & modes; }
};

inline constexpr Mode mode_table[] = {
    {mode::plain, "plain", ""},
    {mode::lazy_remap, "lazy_remap", "remap", "lazy"},
    {mode::lazy_stop, "lazy_stop", "stop", "lazy"},
    {mode::auto_gpu, "auto_gpu", "remap", "auto"},
    {mode::auto_cold, "auto_cold", "remap", "auto"},
    {mode::linked, "linked"},
    {mode::opencl_remap, "opencl_remap"},
    {mode::opencl_stop, "opencl_stop", "stop"},
    {mode::opencl_dlopen, "opencl_dlopen"},
    {mode::opencl_two_contexts, "opencl_two_contexts", "stop"},
    {mode::opencl_out_of_order, "opencl_out_of_order"},
    {mode::mock_cuda_remap, "mock_cuda_remap"},
    {mode::mock_cuda_stop, "mock_cuda_stop", "stop"},
    {mode::mock_cuda_dlopen, "mock_cuda_dlopen"},
    {mode::cuda_remap, "cuda_remap"},
    {mode::cuda_stop, "cuda_stop", "stop"},
    {mode::cuda_dlopen, "cuda_dlopen"},
    {mode::mock_cuda_plain, "mock_cuda_plain", ""},
    {mode::mock_cuda_lazy, "mock_cuda_lazy", "remap", "lazy"},
    {mode::mock_cuda_lazy_stop, "mock_cuda_lazy_stop", "stop", "lazy"},
    {mode::mock_cuda_auto, "mock_cuda_auto", "remap", "auto"},
    {mode::cuda_plain, "cuda_plain", ""},
    {mode::cuda_lazy, "cuda_lazy", "remap", "lazy"},
    {mode::cuda_auto, "cuda_auto", "remap", "auto"},
};

}  // namespace support
