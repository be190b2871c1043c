// Where an image's pixels lie in host memory.
#pragma once

#include <array>

#include "device/host_layout.h"
#include "device/opencl/driver.h"

namespace gpuvm::opencl {

HostLayout layout_of(cl_mem image, const void* host, const size_t* region, size_t row_pitch,
                     size_t slice_pitch);

// The size of an image as a region, with its layers counted as OpenCL's transfers count them.
std::array<size_t, 3> whole_region(cl_mem image);

// For an image that does not exist yet, so that the driver cannot be asked. An unknown format has 0 bytes.
size_t pixel_bytes(const cl_image_format& format);
HostLayout layout_of(const cl_image_desc& shape, size_t pixel, const void* host);

}  // namespace gpuvm::opencl
