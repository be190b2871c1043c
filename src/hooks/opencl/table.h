// gpuvm's entry points for OpenCL, in both libraries. They keep the driver away from protected pages.
#pragma once

#include "device/opencl/driver.h"

namespace gpuvm::hooks {

// Puts them in the table of the platform's driver, once. False if that cannot be done. Needs the setup lock.
[[nodiscard]] bool install(cl_platform_id platform);

}  // namespace gpuvm::hooks
