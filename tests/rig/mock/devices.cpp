// Starting the driver, and what it says of itself and its devices.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "memory.h"

namespace mock {
namespace {

std::atomic<bool> started = false, forked = false;

int try_device(int device) {
  TRY(try_driver());
  return device >= 0 && device < device_count ? success : invalid_device;
}

}  // namespace

void die(const char* reason) {
  fprintf(stderr, "mock CUDA: %s\n", reason);
  abort();
}

int try_driver() {
  if (TouchingMemory::now) die("a fault inside the driver called the driver");
  if (!started || forked) return not_initialized;
  return in_host_function ? not_permitted : success;
}

bool kernels_reach_ordinary_memory() {
  static const bool reach = getenv("MOCK_CUDA_PAGEABLE_ACCESS");
  return reach;
}

extern "C" {

int cuInit(unsigned flags) {
  if (flags) return invalid_value;
  if (getenv("MOCK_CUDA_NO_DEVICE")) return no_device;
  if (!started.exchange(true)) pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return try_driver();
}

int cuDriverGetVersion(int* version) { return answer(version, 13000); }
int cuGetErrorName(int, const char** name) { return answer(name, "CUDA_ERROR_OF_THE_MOCK"); }
int cuGetErrorString(int, const char** text) { return answer(text, "an error of the mock"); }
int cuGetExportTable(const void**, const void*) { return invalid_value; }

int cuDeviceGetCount(int* count) {
  TRY(try_driver());
  return answer(count, device_count);
}

int cuDeviceGet(int* id, int ordinal) {
  TRY(try_device(ordinal));
  return answer(id, ordinal);
}

int cuDeviceGetName(char* name, int size, int device) {
  TRY(try_device(device));
  return strncpy(name, "mock", size), success;
}

int cuDeviceGetUuid_v2(std::array<char, 16>* uuid, int device) {
  TRY(try_device(device));
  return answer(uuid, {'m', 'o', 'c', 'k', static_cast<char>('0' + device)});
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  TRY(try_device(device));
  return answer(bytes, total_memory());
}

int cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int device) {
  TRY(try_device(device));
  switch (attribute) {
    case has_unified_addresses: return answer(value, 1);
    case has_pageable_access: return answer(value, kernels_reach_ordinary_memory());
    case has_virtual_memory:
    case has_descriptor_handles: return answer(value, !getenv("MOCK_CUDA_NO_VIRTUAL_MEMORY"));
    case has_memory_pools: return answer(value, device == 0);  // so both ways of allocating run
  }
  return answer(value, 0);
}

}  // extern "C"

}  // namespace mock
