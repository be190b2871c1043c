// Other software in the process that uses memory where no guard can see it. gpuvm steps down for it.
#pragma once

namespace gpuvm::preload {

// Before OpenCL is opened, these only take note.
void notice_library(const char* path);
void notice_unguarded_library(const char* path);
void notice_symbol(const char* name);

// Looks at all that is loaded, if anything has changed. Takes the loader's lock.
void look_for_unguarded_code();

}  // namespace gpuvm::preload
