// A garbage collector must not stop a thread that holds the allocator's lock, which a fetch may need. Where no
// guard sees the allocator, only the interrupted address tells, and all of libc counts as it. There a timer
// sends the collector's signal again.
#pragma once

namespace gpuvm {

// Where the guards are not live: stands in front of the collector's present handlers. Asks the loader.
void keep_collector_out_of_libc();

}  // namespace gpuvm
