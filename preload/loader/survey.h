// What gpuvm does for each object that is loaded, once the process has a driver.
#pragma once

#include <atomic>

namespace gpuvm::preload {

// When a driver is found. From then on, gpuvm sees the end of each dlopen.
void watch_loader();
inline constinit std::atomic<bool> watches_loader = false;

// Looks at what has been loaded since the last time. Takes the loader's locks, and may clear dlerror().
void survey_new_objects();

}  // namespace gpuvm::preload
