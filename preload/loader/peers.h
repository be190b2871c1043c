// Libraries through which another process may read or write this one's memory at any moment: MPI, UCX,
// libfabric and PSM2. gpuvm steps down when one is started, unless there is no peer.
#pragma once

#include "os/objects.h"

namespace gpuvm::preload {

// For each library, once it is relocated and before its constructors run.
void watch_for_peers(const os::Object& library);

// For each object, once a driver is found. One that could not be watched may have been started already, and so
// may an MPI inside the executable.
void require_watched_for_peers(const os::Object& object);

}  // namespace gpuvm::preload
