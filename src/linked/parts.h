// Moving any bytes of a linked array's pages, for kernels that use all of it or a part. A part may share its
// first and last page with the host or with another kernel. Each function needs the array's lock, and ignores
// edges.
#pragma once

#include "linked/linked_array.h"
#include "memory/coherence.h"

namespace gpuvm::linked {

bool lacks(const LinkedArray& array, const LinkedReplica& replica, Range bytes);

// By an open use, on any device.
bool is_being_written(const LinkedArray& array, Range bytes);

// An open part that writes some of these bytes in the replica's buffer, or null.
const LinkedReplica::Part* writer_of(const LinkedArray& array, const LinkedReplica& replica, Range bytes);

// The pages that protectable() and the policy allow.
Range linked_protectable(LinkedArray& array, Range pages, Access lost);

// Makes the replica right for these bytes, except those of its open parts that write. False if the device
// failed.
[[nodiscard]] bool send_bytes(LinkedArray& array, LinkedReplica& replica, Range bytes);

// The replica has, or after its pending work will have, the only right copy of these bytes.
void take_bytes(LinkedArray& array, LinkedReplica& replica, Range bytes);

}  // namespace gpuvm::linked
