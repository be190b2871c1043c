// Other software in the process that uses memory where no guard can see it. gpuvm steps down for it.
#pragma once

#include <atomic>

namespace gpuvm::preload {

// Before a driver is used, these only take note.
void notice_library(const char* path);

// When a driver is found. From then on, gpuvm sees the end of each dlopen.
void watch_loader();
inline constinit std::atomic<bool> watches_loader = false;

// Looks at what has been loaded since the last time. Takes the loader's locks, and may clear dlerror().
void survey_new_objects();

// Acts on what is known, without the loader.
void look_for_unguarded_code();

}  // namespace gpuvm::preload
