// For cases that run once for each way of having devices and queues:
//
//   CASE(results, stay_on_the_device) {
//     Array words = patterned(1 * MiB, 1);
//     stir(rig().new_queue(), words);
//     REQUIRE(holds(words, 1, 1));
//   }
//
// gpuvm_init has been called. A case that hangs, as one does whose host waits for a closed gate, is killed.
#pragma once

#include "rig/rig.h"
#include "support/harness/case.h"

namespace support {

Rig& rig();
void need_two_devices();

using Array = gpuvm::Array<Word>;
Array patterned(size_t bytes, Word seed);

// Each is one kernel inside its uses.
void stir(Queue queue, gpuvm::Link<Word>& words);
void copy(Queue queue, gpuvm::Link<Word>& to, const gpuvm::Link<Word>& from);

// The code of the gpuvm::Error that the work throws, or 0.
int error_of(const std::function<void()>& work);

// Returns once that thread of this process has faulted and gone to sleep.
void wait_until_faulted(pid_t thread);

}  // namespace support
