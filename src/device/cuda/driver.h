// The part of CUDA's driver API that gpuvm uses, declared here so that building needs no toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gpuvm::cuda {

// NOLINTBEGIN(performance-enum-size): the driver fixes the sizes.
enum Result : int { success = 0, not_ready = 600, context_is_destroyed = 709, implicit_capture = 906 };
enum DeviceAttribute : int { is_integrated = 18, has_memory_pools = 115 };
enum PointerAttribute : int {
  memory_type = 2,
  buffer_id = 7,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12
};
enum PoolAttribute : int { allows_internal_dependencies = 3, release_threshold = 4 };
// NOLINTEND(performance-enum-size)

using Context = struct CUctx_st*;
using Stream = struct CUstream_st*;
using Event = struct CUevent_st*;
using Pool = struct CUmemPoolHandle_st*;
using DeviceAddress = unsigned long long;

inline constexpr Stream legacy_stream = nullptr;
inline constexpr unsigned blocking_stream = 0, non_blocking_stream = 1;
inline constexpr unsigned untimed_event = 2;
inline constexpr unsigned device_memory = 2;
inline constexpr int relaxed_capture = 2;

struct PoolProperties {
  int allocation_type = 1;  // pinned, the only kind
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  std::array<uint64_t, 9> reserved{};
};

// X(name, the suffix of the version meant, parameters)
#define GPUVM_CUDA_FUNCTIONS(X)                                                       \
  X(cuInit, "", (unsigned))                                                           \
  X(cuDeviceGetCount, "", (int*))                                                     \
  X(cuDeviceGet, "", (int*, int))                                                     \
  X(cuDeviceGetAttribute, "", (int*, DeviceAttribute, int))                           \
  X(cuDeviceTotalMem, "_v2", (size_t*, int))                                          \
  X(cuDevicePrimaryCtxRetain, "", (Context*, int))                                    \
  X(cuDevicePrimaryCtxRelease, "_v2", (int))                                          \
  X(cuCtxPushCurrent, "_v2", (Context))                                               \
  X(cuCtxPopCurrent, "_v2", (Context*))                                               \
  X(cuThreadExchangeStreamCaptureMode, "", (int*))                                    \
  X(cuStreamCreate, "", (Stream*, unsigned))                                          \
  X(cuStreamDestroy, "_v2", (Stream))                                                 \
  X(cuStreamGetCtx, "", (Stream, Context*))                                           \
  X(cuStreamIsCapturing, "", (Stream, int*))                                          \
  X(cuStreamSynchronize, "", (Stream))                                                \
  X(cuStreamWaitEvent, "", (Stream, Event, unsigned))                                 \
  X(cuEventCreate, "", (Event*, unsigned))                                            \
  X(cuEventDestroy, "_v2", (Event))                                                   \
  X(cuEventRecord, "", (Event, Stream))                                               \
  X(cuEventQuery, "", (Event))                                                        \
  X(cuEventSynchronize, "", (Event))                                                  \
  X(cuEventElapsedTime, "", (float*, Event, Event))                                   \
  X(cuPointerGetAttributes, "", (unsigned, PointerAttribute*, void**, DeviceAddress)) \
  X(cuMemAlloc, "_v2", (DeviceAddress*, size_t))                                      \
  X(cuMemFree, "_v2", (DeviceAddress))                                                \
  X(cuMemPoolCreate, "", (Pool*, const PoolProperties*))                              \
  X(cuMemPoolSetAttribute, "", (Pool, PoolAttribute, void*))                          \
  X(cuMemAllocFromPoolAsync, "", (DeviceAddress*, size_t, Pool, Stream))              \
  X(cuMemFreeAsync, "", (DeviceAddress, Stream))                                      \
  X(cuMemHostAlloc, "", (void**, size_t, unsigned))                                   \
  X(cuMemFreeHost, "", (void*))                                                       \
  X(cuMemHostRegister, "_v2", (void*, size_t, unsigned))                              \
  X(cuMemHostUnregister, "", (void*))                                                 \
  X(cuMemcpyHtoDAsync, "_v2", (DeviceAddress, const void*, size_t, Stream))           \
  X(cuMemcpyDtoHAsync, "_v2", (void*, DeviceAddress, size_t, Stream))                 \
  X(cuMemcpyDtoDAsync, "_v2", (DeviceAddress, DeviceAddress, size_t, Stream))         \
  X(cuMemcpyPeerAsync, "", (DeviceAddress, Context, DeviceAddress, Context, size_t, Stream))

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration.
#define GPUVM_DECLARE(name, version, parameters) Result(*name) parameters;
  GPUVM_CUDA_FUNCTIONS(GPUVM_DECLARE)
#undef GPUVM_DECLARE
};

inline constinit Api cu{};

// Fills `cu` and starts the driver. Returns why it could not, or null. Needs the setup lock.
const char* load_driver();

}  // namespace gpuvm::cuda
