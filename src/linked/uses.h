// Kernels' uses of linked arrays. Each function needs the array's lock, and returns false if the device failed.
#pragma once

#include "linked/linked_array.h"

namespace gpuvm::linked {

enum class Usage : uint8_t { read, overwrite, update };

constexpr Access access_of(Usage usage) { return usage == Usage::read ? Access::read : Access::write; }

struct Use {
  Range bytes;  // all of the array's, or a part
  Usage usage;
};

// Whether such a use on this device would race with one that is open on another.
bool conflicts(const LinkedArray& array, unsigned device_number, Use use);

// The two steps of beginning a use. Only the first can fail, and it changes nothing that the program can see.
[[nodiscard]] bool make_current(LinkedArray& array, LinkedReplica& replica, Use use);
void begin_use(LinkedArray& array, LinkedReplica& replica, Use use);

// What the open uses of exactly these bytes may do; nothing if there are none.
std::optional<Access> open_access(const LinkedArray& array, const LinkedReplica& replica, Range bytes);

// Ends one of those uses. Its kernels are all in the program's queue, or are pending work of the replica's
// if the array is OrderedBy another.
[[nodiscard]] bool end_use(LinkedArray& array, LinkedReplica& replica, Range bytes);

// Makes the replica's bytes the truth, as they will be after all that is in the program's queue.
[[nodiscard]] bool prefer_replica(LinkedArray& array, LinkedReplica& replica);

// Lets the next uses go without a lock, if they would change nothing.
void open_fast_path(LinkedArray& array, const LinkedReplica& replica);

// Takes over its counts, as the lock is taken.
void close_fast_path(LinkedArray& array);

}  // namespace gpuvm::linked
