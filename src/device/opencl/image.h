// An image as a Buffer. Its offsets are those of the host array, which may have gaps between rows and slices.
#pragma once

#include "device/opencl/device.h"
#include "device/opencl/image_layout.h"

namespace gpuvm::opencl {

// Takes a reference to the program's image, which is in the device's context. The layout is that of all its
// pixels, with the rows apart, in an array of these bytes.
Buffer& share_image(ClDevice& device, cl_mem image, const HostLayout& layout, size_t bytes);

}  // namespace gpuvm::opencl
