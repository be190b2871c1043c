// A collector waits for the threads that have its signal blocked inside gpuvm, and they wait for a driver that
// may need any lock of the allocator. So it must stop no thread that holds one. The guards see to that where
// they are live. Elsewhere only the interrupted address tells, and all of libc's code counts as the allocator.
#pragma once

#include "os/signals.h"

namespace gpuvm {

// Steps in front of the handlers that these signals have now. Asks the loader.
void keep_collector_out_of_libc(os::SignalSet signals);

}  // namespace gpuvm
