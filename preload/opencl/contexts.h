// The devices that gpuvm keeps shadows on. They last as long as the program holds the context or one of its
// queues, so that gpuvm's own objects never keep a context alive.
#pragma once

#include "device/opencl/device.h"

namespace gpuvm::preload {

// The program has one more reference to the context or one of its queues, or is about to give one up.
void note_retained(cl_context handle);
void note_released(cl_context handle);

// Needs a DevicesInUse. Null if the program holds no handle to the context. Without `id`, the device that the
// context last used, or its first.
opencl::ClDevice* shadow_device(cl_context context, cl_device_id id = nullptr);

// Counts a new memory object of the program's until it is destroyed, and makes room for it.
void make_room_for(cl_mem memory, cl_context context);

}  // namespace gpuvm::preload
