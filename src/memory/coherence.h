// The changes of state that keep an array's copies coherent. Each needs the array's lock. Ranges are whole
// pages, and what lies outside the array's pages is ignored.
#pragma once

#include "memory/publish.h"
#include "stats/counters.h"

namespace gpuvm {

// The replica that pages with these copies are fetched from.
Replica& source_of(const Array& array, Copies copies);

// Allows the host this access, fetching what it lacks. Aborts rather than leave stale bytes.
void to_host(Array& array, Range pages, Access access);

// The same for bytes that nobody has asked for. After a failure the rest of the pages are as they were.
[[nodiscard]] bool try_to_host(Array& array, Range pages, Access access, Demand demand);

// Makes the host's bytes, as they stand, the truth.
void discard_copies(Array& array, Range pages);

// Called with the array locked, so that whoever bars protection can wait for it by taking that lock.
bool may_protect();
Bypass why_not_protecting();

struct Protectable {
  Range pages;
  Bypass why_none;
};

// The largest part of the pages that may lose this access now. To be asked before to_device protects or
// written_on is called, under the same lock.
Protectable protectable(Array& array, Range pages, Access lost);

// Takes all access to the array away, and gives it back. `protectable` has allowed that.
[[nodiscard]] bool close_for_now(Array& array);
void reopen(Array& array);

// Makes the replica right for the pages. Those in `to_protect` become Shared; others that were Host stay so,
// and are sent again next time. False if the device failed, with nothing lost.
[[nodiscard]] bool to_device(Array& array, Replica& replica, Range pages, Range to_protect);

// As to_device, with no copy: the replica counts as right for these pages until the host next writes them.
void assume_sent(Array& array, Replica& replica, Range to_protect);

// To be called before an image becomes the only copy of the pages: what lies in its gaps must be on the host.
void fetch_gaps(Array& array, const Replica& replica, Range pages);

// The replica has, or after its pending work will have, the only right bytes for the pages, which become
// Device. False if Linux refuses, with nothing changed.
[[nodiscard]] bool leave_on(Array& array, Replica& replica, Range pages);

// As leave_on for `to_protect`. Other pages, and all after a refusal, are downloaded now, so no other thread
// may have reason to write any of their bytes.
void written_on(Array& array, Replica& replica, Range pages, Range to_protect);

// Where no guard sees it, the program may have unmapped the array, and the place may be another's by now. To be
// called before fetching what the program has not touched. Whether any pages were gone.
bool forget_vanished_pages(Array& array);

// Takes these copies out of every run. Pages that have no other are fetched first, or discarded.
enum class OnlyCopy : uint8_t { fetch, discard };
void remove_copies(Array& array, Copies removed, OnlyCopy only_copy);

// False if the array has too many replicas.
[[nodiscard]] bool attach(Array& array, Replica& replica);
void detach(Array& array, Replica& replica, OnlyCopy only_copy);

// Grows whenever pages gain access. A thread that faults while it stands still has not been overtaken.
uint64_t openings();

}  // namespace gpuvm
