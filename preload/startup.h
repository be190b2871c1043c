// All that the preload library does in a process that uses no device.
#pragma once

namespace gpuvm::preload {

// Reads the settings, once. Other libraries' constructors run before this one's, and may use a device.
void enter_process();

}  // namespace gpuvm::preload
