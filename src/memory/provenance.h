// Where the program's memory came from, and so whether the preload may protect it.
#pragma once

#include <optional>

#include "os/range.h"
#include "stats/counter_ids.h"

namespace gpuvm {

// Whether the bytes lie in private, writable memory that the guards saw made (a heap block or anonymous
// mappings), or in a loaded object's writable data, and are not excluded.
bool is_trackable(Range bytes);
std::optional<Bypass> why_not_trackable(Range bytes);

// Releases the bytes, and keeps their pages untrackable until they are freed or unmapped. Async-signal-safe.
void exclude(Range bytes);

// The same for a word that may be a pointer. It has no length, so all of `allocation_from` counts.
void exclude_pointed_to(Address word);

// As exclude, even if they are freed and allocated again: a cache of registrations outlives the block.
void exclude_while_mapped(Range bytes);

// As exclude, for memory that only the driver should copy: its own, which is pinned already, and what a
// protection key may close to gpuvm's threads.
void leave_to_driver(Range bytes);
bool is_drivers(Range bytes);
bool may_stage(Range bytes);

// For bytes that a download is about to fill. If they are most of a heap block that nobody has touched, asks
// for huge pages.
void make_huge_if_fresh(Range bytes);

// What the guards report. All of it is async-signal-safe and keeps errno.

// Fresh memory of the program's: what was known of these addresses no longer holds.
void record_heap_block(Range block);
bool record_anonymous(Range pages, bool writable);  // false if it is the driver's or the allocator's

// Any other mapping. One at a chosen address may lie inside a heap block or static data.
void record_foreign(Range pages, bool at_chosen_address);
void record_file(Range pages);  // as well, for a file or shared memory

// Before the pages go, since another thread may get their addresses at once.
void forget_anonymous(Range pages);
void remember_anonymous(Range pages);  // they did not go after all

// The program's own protection: any but plain read-write access makes pages untrackable while it lasts.
void record_restricted(Range pages);
void record_writable(Range pages);

bool is_anonymous(Range pages);

bool could_be_pointer(Address word);

// What may be tracked of the memory that holds this byte: its heap block or static data, or anonymous mappings
// from there on.
Range allocation_from(Address byte);

// Whether the pages begin in a heap block, or any was seen to be mapped anonymously.
bool is_recorded(Range pages);

// Whether any of the pages is excluded or restricted.
bool is_barred(Range pages);

// Likewise, but a pointer to a page or a lasting registration does not count: neither changes its mapping.
bool may_be_unreadable(Range pages);

// Whether the pages are all private memory of the common kind: not sealed, locked, huge or a device's.
bool is_ordinary(Range pages);

}  // namespace gpuvm
