// The numbers and structures of CUDA's driver API that the mock and the tests share, so that neither needs the
// toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace support::cuda {

constexpr int success = 0, invalid_value = 1, out_of_memory = 2, not_initialized = 3, no_device = 100,
              invalid_device = 101, invalid_context = 201, invalid_handle = 400, not_found = 500,
              not_ready = 600, illegal_address = 700, context_is_destroyed = 709, already_registered = 712,
              not_registered = 713, launch_failed = 719, not_permitted = 800, capture_unsupported = 900,
              capture_invalidated = 901, implicit_capture = 906;

constexpr unsigned blocking = 0, non_blocking = 1;
constexpr uintptr_t legacy_handle = 1, per_thread_handle = 2;
constexpr int global_capture = 0, thread_local_capture = 1, relaxed_capture = 2;
constexpr uint64_t legacy_forms = 1, per_thread_forms = 2;  // flags of cuGetProcAddress
constexpr int descriptor_handle = 1;

using Address = unsigned long long;

enum MemoryType : unsigned { no_memory, host_memory, device_memory, array_memory, unified_memory };

enum PointerAttribute : int {
  owning_context = 1,
  memory_type = 2,
  device_pointer = 3,
  host_pointer = 4,
  buffer_id = 7,
  is_managed = 8,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12
};

enum DeviceAttribute : int {
  has_unified_addresses = 41,
  has_pageable_access = 88,
  has_virtual_memory = 102,
  has_descriptor_handles = 103,
  has_memory_pools = 115
};

struct Side2D {
  size_t x = 0, y = 0;
  MemoryType type = no_memory;
  const void* host = nullptr;
  Address device = 0;
  void* array = nullptr;
  size_t pitch = 0;
};

struct Copy2D {
  Side2D from, to;
  size_t width, height;
};

struct Side3D {
  size_t x = 0, y = 0, z = 0, level = 0;
  MemoryType type = no_memory;
  const void* host = nullptr;
  Address device = 0;
  void *array = nullptr, *context = nullptr;  // the latter only between peers
  size_t pitch = 0, height = 0;
};

struct Copy3D {
  Side3D from, to;
  size_t width, height, depth;
};

struct Location {
  int type = 1;  // a device
  int id = 0;
};

enum SourceOrder : int { read_in_stream_order = 1, read_during_call, read_at_any_time };

struct CopyAttributes {
  SourceOrder order;
  Location from{0, 0}, to{0, 0};
  unsigned flags = 0;
};

struct Batched3D {
  struct Side {
    int kind = 1;  // a pointer, the only one that the mock has
    Address address = 0;
    size_t row_length = 0, layer_height = 0;  // 0: those of the copy
    Location hint{0, 0};
  } from, to;
  size_t width, height, depth;
  SourceOrder order;
  unsigned flags = 0;
};

struct ArrayShape {
  size_t width, height;
  int format = 3;  // 32-bit words, the only one that the mock has
  unsigned channels = 1;
};

struct AllocationProperties {
  int type = 1;  // pinned, the only kind
  int handle_types = 0;
  Location location{};
  std::array<uint64_t, 2> reserved{};
};

struct AccessRight {
  Location location{};
  int flags = 3;  // to read and write
};

using HostFunction = void (*)(void* data);
using StreamCallback = void (*)(void* stream, int status, void* data);

struct HostNode {
  HostFunction function;
  void* data;
};

// The keys of a launch's packed parameters.
constexpr uintptr_t end_of_keys = 0, packed_bytes = 1, packed_size = 2;

// The grid, the group, and bytes of shared memory.
using LaunchShape = std::array<unsigned, 7>;

struct LaunchConfiguration {
  LaunchShape shape;
  void *stream = nullptr, *attributes = nullptr;
  unsigned attribute_count = 0;
};

struct KernelNode {
  const void* kernel;
  LaunchShape shape;
  const void *const *parameters, *const *packed = nullptr;
  void *library_kernel = nullptr, *context = nullptr;
};

// A node of any kind. The mock has only copies.
struct AnyNode {
  int kind = 1;
  std::array<int, 5> reserved{};
  void* context = nullptr;
  Copy3D copy;
  std::array<uint64_t, 3> padding{};
};
static_assert(sizeof(AnyNode) == 256);

}  // namespace support::cuda
