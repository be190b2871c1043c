// Host memory that unfinished commands will read or write. Its pages must keep their access, and bytes that a
// command is yet to write cannot be sent anywhere early.
#pragma once

#include "device/device.h"
#include "device/opencl/driver.h"
#include "memory/ranges_in_use.h"

namespace gpuvm::preload::in_flight {

// The caller's claim on the bytes lasts until this returns. Small commands come without a fence, as an event
// would slow them: they get a marker's if anybody ever asks.
void add(cl_command_queue queue, Range bytes, Access access, FenceRef fence = {});

// The same for an edge of a transfer that gpuvm made itself, and that therefore waits for nothing but the
// device.
void add_edge(cl_command_queue queue, Range bytes, Access access, FenceRef fence);

// A driver may read a small upload's bytes as it is enqueued, where it would read a large one's in its turn. So
// the edges of an earlier download have to be on the host first.
void wait_for_downloaded_edges(Range bytes);

// The hull of those pages among these that commands need with at least this access; empty if there is none.
Range busy_part(Range pages, Access at_least);

// Waits for those of these commands that are in the queue.
void wait_in(cl_command_queue queue, Range pages, Access at_least);

// Waits for all that is in the queue, as clFinish, and forgets it.
cl_int finish(cl_command_queue queue);

// Before a user event is made: a marker behind that could fail while the commands that it stands for go on.
void fence_all();

void before_release(cl_command_queue queue);

// Lets go of the events, which would keep the context alive.
void end_context(cl_context context, bool may_wait);

}  // namespace gpuvm::preload::in_flight
