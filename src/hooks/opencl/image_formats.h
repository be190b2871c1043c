// The host's bytes of an image that does not exist yet, so that the driver cannot be asked.
#pragma once

#include "device/opencl/layout.h"

namespace gpuvm::preload {

// 0 for a format that gpuvm does not know.
size_t pixel_bytes(const cl_image_format& format);

opencl::HostLayout layout_of(const cl_image_desc& shape, size_t pixel, const void* host);

}  // namespace gpuvm::preload
