// What the linked API needs of a device API, beyond a Device.
#pragma once

#include <span>

#include "device/queue.h"

namespace gpuvm::linked {

// The device memory that the program wants an array linked to.
struct Storage {
  void* handle;
  Range host;
  size_t row_pitch = 0, slice_pitch = 0;
  bool must_be_image = false;
};

// The functions report a failure through fail().
struct BackEnd {
  // Fills `devices` from the program's handles. Returns an error code, with nothing left open.
  int (*open)(void** handles, std::span<Device*> devices);

  // The program's memory as a Buffer of exactly the host's size, or null if it is too small, of another
  // context, or of the wrong kind.
  Buffer* (*share)(Device& device, const Storage& storage);

  // Sets `queue` from the program's handle, which must be of that device. Returns an error code.
  int (*name_queue)(Device& device, void* handle, Queue*& queue);

  // These two are for an API in which gpuvm cannot retain what the program frees. The second replaces a device
  // that the program has reset, if no array has a buffer there, and says whether the device can be used.
  bool (*is_gone)(const Buffer& buffer) = [](const Buffer&) { return false; };
  bool (*reopen)(Device*& device) = [](Device*&) { return true; };
};

extern const BackEnd opencl_back_end;  // NOLINT(bugprone-dynamic-static-initializers): constinit
extern const BackEnd cuda_back_end;    // NOLINT(bugprone-dynamic-static-initializers): constinit

}  // namespace gpuvm::linked
