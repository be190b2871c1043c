// The part of CUDA's driver API that gpuvm uses, declared here so that building needs no toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "os/objects.h"

namespace gpuvm::cuda {

// NOLINTBEGIN(performance-enum-size): the driver fixes the sizes.
enum Result : int {
  success = 0,
  out_of_memory = 2,
  not_ready = 600,
  context_is_destroyed = 709,
  implicit_capture = 906
};
enum DeviceAttribute : int {
  is_integrated = 18,
  compute_mode = 20,
  reaches_ordinary_memory = 88,
  exports_descriptors = 103,
  has_memory_pools = 115
};
enum PointerAttribute : int {
  owning_context = 1,
  memory_type = 2,
  buffer_id = 7,
  is_managed = 8,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12
};
enum PoolAttribute : int { allows_internal_dependencies = 3, release_threshold = 4 };
enum class MemoryType : unsigned { ordinary, host, device, array, unified };
// NOLINTEND(performance-enum-size)

using Context = struct CUctx_st*;
using Stream = struct CUstream_st*;
using Event = struct CUevent_st*;
using Pool = struct CUmemPoolHandle_st*;
using DeviceAddress = unsigned long long;
using Allocation = unsigned long long;
using Uuid = std::array<char, 16>;

inline constexpr Stream legacy_stream = nullptr;
inline constexpr Address named_legacy_stream = 1, per_thread_stream = 2;
inline constexpr unsigned blocking_stream = 0, non_blocking_stream = 1;
inline constexpr unsigned untimed_event = 2;
inline constexpr int relaxed_capture = 2;
inline constexpr int descriptor_handle = 1;

// Of an allocation or a pool.
struct MemoryProperties {
  int allocation_type = 1;  // pinned, the only kind
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  std::array<uint64_t, 9> reserved{};
};

struct MappingAccess {
  int location_type = 1;
  int device = 0;
  int flags = 3;  // read and write
};

// CUDA_MEMCPY3D, and its form for peers.
struct Copy3D {
  struct Side {
    size_t x = 0, y = 0, z = 0, level = 0;
    MemoryType type = MemoryType::device;
    const void* host = nullptr;
    DeviceAddress device = 0;
    void *array = nullptr, *context = nullptr;
    size_t pitch = 0, height = 0;
  } from, to;
  size_t width, height, depth;
};

// X(name, the suffix of the version meant, parameters). Every driver since 11.2 has these.
#define GPUVM_CUDA_FUNCTIONS(X)                                                         \
  X(cuInit, "", (unsigned))                                                             \
  X(cuDeviceGetCount, "", (int*))                                                       \
  X(cuDeviceGet, "", (int*, int))                                                       \
  X(cuDeviceGetAttribute, "", (int*, DeviceAttribute, int))                             \
  X(cuDeviceTotalMem, "_v2", (size_t*, int))                                            \
  X(cuDevicePrimaryCtxRetain, "", (Context*, int))                                      \
  X(cuDevicePrimaryCtxRelease, "_v2", (int))                                            \
  X(cuCtxGetCurrent, "", (Context*))                                                    \
  X(cuCtxGetDevice, "", (int*))                                                         \
  X(cuCtxPushCurrent, "_v2", (Context))                                                 \
  X(cuCtxPopCurrent, "_v2", (Context*))                                                 \
  X(cuThreadExchangeStreamCaptureMode, "", (int*))                                      \
  X(cuStreamCreate, "", (Stream*, unsigned))                                            \
  X(cuStreamDestroy, "_v2", (Stream))                                                   \
  X(cuStreamGetCtx, "", (Stream, Context*))                                             \
  X(cuStreamGetFlags, "", (Stream, unsigned*))                                          \
  X(cuStreamIsCapturing, "", (Stream, int*))                                            \
  X(cuStreamQuery, "", (Stream))                                                        \
  X(cuStreamSynchronize, "", (Stream))                                                  \
  X(cuStreamWaitEvent, "", (Stream, Event, unsigned))                                   \
  X(cuEventCreate, "", (Event*, unsigned))                                              \
  X(cuEventDestroy, "_v2", (Event))                                                     \
  X(cuEventRecord, "", (Event, Stream))                                                 \
  X(cuEventQuery, "", (Event))                                                          \
  X(cuEventSynchronize, "", (Event))                                                    \
  X(cuEventElapsedTime, "", (float*, Event, Event))                                     \
  X(cuPointerGetAttributes, "", (unsigned, PointerAttribute*, void**, DeviceAddress))   \
  X(cuMemGetInfo, "_v2", (size_t*, size_t*))                                            \
  X(cuMemAlloc, "_v2", (DeviceAddress*, size_t))                                        \
  X(cuMemFree, "_v2", (DeviceAddress))                                                  \
  X(cuMemPoolCreate, "", (Pool*, const MemoryProperties*))                              \
  X(cuMemPoolSetAttribute, "", (Pool, PoolAttribute, void*))                            \
  X(cuMemAllocFromPoolAsync, "", (DeviceAddress*, size_t, Pool, Stream))                \
  X(cuMemFreeAsync, "", (DeviceAddress, Stream))                                        \
  X(cuMemGetAllocationGranularity, "", (size_t*, const MemoryProperties*, int))         \
  X(cuMemCreate, "", (Allocation*, size_t, const MemoryProperties*, uint64_t))          \
  X(cuMemRelease, "", (Allocation))                                                     \
  X(cuMemAddressReserve, "", (DeviceAddress*, size_t, size_t, DeviceAddress, uint64_t)) \
  X(cuMemAddressFree, "", (DeviceAddress, size_t))                                      \
  X(cuMemMap, "", (DeviceAddress, size_t, size_t, Allocation, uint64_t))                \
  X(cuMemUnmap, "", (DeviceAddress, size_t))                                            \
  X(cuMemSetAccess, "", (DeviceAddress, size_t, const MappingAccess*, size_t))          \
  X(cuMemExportToShareableHandle, "", (int*, Allocation, int, uint64_t))                \
  X(cuMemImportFromShareableHandle, "", (Allocation*, intptr_t, int))                   \
  X(cuMemHostAlloc, "", (void**, size_t, unsigned))                                     \
  X(cuMemFreeHost, "", (void*))                                                         \
  X(cuMemHostRegister, "_v2", (void*, size_t, unsigned))                                \
  X(cuMemHostUnregister, "", (void*))                                                   \
  X(cuMemcpyDtoH, "_v2", (void*, DeviceAddress, size_t))                                \
  X(cuMemcpyAsync, "", (DeviceAddress, DeviceAddress, size_t, Stream))                  \
  X(cuMemcpyHtoDAsync, "_v2", (DeviceAddress, const void*, size_t, Stream))             \
  X(cuMemcpyDtoHAsync, "_v2", (void*, DeviceAddress, size_t, Stream))                   \
  X(cuMemcpyDtoDAsync, "_v2", (DeviceAddress, DeviceAddress, size_t, Stream))           \
  X(cuMemcpy3DAsync, "_v2", (const Copy3D*, Stream))                                    \
  X(cuMemcpyPeerAsync, "", (DeviceAddress, Context, DeviceAddress, Context, size_t, Stream))

// These may be null.
#define GPUVM_CUDA_NEWER_FUNCTIONS(X)                                \
  X(cuDeviceGetUuid, "_v2", (Uuid*, int))                            \
  X(cuStreamGetId, "", (Stream, uint64_t*))                          \
  X(cuCtxFromGreenCtx, "", (Context*, void*))                        \
  X(cuCtxRecordEvent, "", (Context, Event))                          \
  X(cuFuncGetParamInfo, "", (const void*, size_t, size_t*, size_t*)) \
  X(cuKernelGetParamInfo, "", (const void*, size_t, size_t*, size_t*))

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration.
#define GPUVM_DECLARE(name, version, parameters) Result(*name) parameters;
  GPUVM_CUDA_FUNCTIONS(GPUVM_DECLARE)
  GPUVM_CUDA_NEWER_FUNCTIONS(GPUVM_DECLARE)
#undef GPUVM_DECLARE
};

// The driver's own functions, past gpuvm's hooks.
inline constinit Api cu{};

inline constexpr char driver_name[] = "libcuda.so.1";

// These two take the loader's locks, and change dlerror(). The driver that they return stays loaded. It has no
// segments if there is none.
os::Object loaded_driver();
os::Object load_driver(const char* path = driver_name);

// Fills `cu`, before the driver is hooked. False if it is too old.
[[nodiscard]] bool find_functions(const os::Object& driver);

// Whether a kernel has ended the current context.
bool has_failed();

bool device_has(int id, DeviceAttribute attribute);

// What the driver knows of an address.
struct Memory {
  explicit Memory(Address address);

  MemoryType type = MemoryType::ordinary;
  unsigned managed = 0;
  int device = -1;
  Context context = nullptr;  // none for a pool's memory, and for a mapping
  Range allocation;           // of a mapping, all that is reserved
};

}  // namespace gpuvm::cuda
