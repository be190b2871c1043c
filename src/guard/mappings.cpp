// Calls that make, move, replace, lock, protect or remove pages. Bytes are dropped only when the call is sure
// to destroy them, and released otherwise, so that a call which fails loses nothing.
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <unistd.h>

#include "guard/buffers.h"
#include "guard/probes.h"
#include "memory/lifecycle.h"
#include "memory/page_set.h"
#include "memory/provenance.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "memory/static_data.h"

namespace gpuvm::guard {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;

// Advice that older headers lack.
constexpr int populate_read = 22, populate_write = 23, dont_need_locked = 24, collapse = 25;

// The pages of a call; none if Linux will refuse the address.
Range pages_at(Word address, size_t size) {
  return address % page_bytes == 0 ? bytes_at(address, size).outer(page_bytes) : Range{};
}

bool has_arrays(Range pages) { return runtime_in_use && !is_own_call() && !pages.empty() && is_tracked(pages); }

void give_up(Range pages, bool surely_dying) {
  if (!has_arrays(pages)) return;
  if (surely_dying && pages.end < known_addresses.end)
    drop(pages);
  else
    release(pages);
}

// Tries an anonymous mapping at another address.
bool would_map(const Call& call) {
  if (!(call.d & MAP_ANONYMOUS)) return false;
  const long trial = os::sys(SYS_mmap, 0, call.b, call.c, call.d & ~(MAP_FIXED | MAP_POPULATE), call.e, call.f);
  if (trial >= 0) os::sys(SYS_munmap, trial, call.b);
  return trial >= 0;
}

Word map(Call& call) {
  const int flags = as_int(call.d);
  const Range replaced =
      (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED ? pages_at(call.a, call.b) : Range{};
  if (has_arrays(replaced)) give_up(replaced, would_map(call));
  const Word address = call.forward();
  if (address == failure) return address;
  const Range pages = pages_at(address, call.b);
  constexpr int telling = MAP_TYPE | MAP_ANONYMOUS | MAP_STACK | MAP_GROWSDOWN | MAP_HUGETLB | MAP_LOCKED;
  const bool recorded = (flags & telling) == (MAP_PRIVATE | MAP_ANONYMOUS) &&
                        record_anonymous(pages, as_int(call.c) == read_write);
  if (!recorded) record_foreign(pages, address == call.a);
  return address;
}

Word unmap(Call& call) {
  const Range pages = pages_at(call.a, call.b);
  if (pages.end < known_addresses.end) forget_anonymous(pages);
  give_up(pages, true);
  return call.forward();
}

Word remap(Call& call) {
  const Range before = pages_at(call.a, call.b);
  const bool to_chosen_address = call.d & MREMAP_FIXED;
  const bool plain = !before.empty() && is_anonymous(before) && !is_barred(before);
  forget_anonymous(before);
  give_up(before, false);
  if (to_chosen_address) give_up(pages_at(call.e, call.c), false);
  const Word address = call.forward();
  if (plain && (address == failure || call.d & MREMAP_DONTUNMAP)) record_anonymous(before, true);
  if (address == failure) return address;
  const Range after = pages_at(address, call.c);
  if (!plain || !record_anonymous(after, true)) record_foreign(after, to_chosen_address);
  return address;
}

Word protect(Call& call) {
  const Range pages = pages_at(call.a, call.b);
  const bool plain = as_int(call.c) == read_write;
  if (!plain) record_restricted(pages);
  give_up(pages, false);
  const Word result = call.forward();
  if (plain && as_int(result) == 0) record_writable(pages);
  return result;
}

Word exclude_pages(Call& call) {
  if (!is_own_call()) exclude(bytes_at(call.a, call.b).outer(page_bytes));
  return call.forward();
}

Word release_pages(Call& call) {
  give_up(pages_at(call.a, call.b), false);
  return call.forward();
}

Word protect_with_key(Call& call) { return as_int(call.d) > 0 ? exclude_pages(call) : protect(call); }

// Pages that a fetch has moved aside would miss the advice, and never be one mapping with the rest again.
Word advise_mappings(Call& call) {
  if (const Range pages = pages_at(call.a, call.b); has_arrays(pages)) {
    for_each_array(pages, [&](const LockedArray& array) {
      const Range part = array->pages().clip(pages);
      os::sys(SYS_madvise, part.begin, part.size(), call.c);
    });
  }
  return call.forward();
}

Word advise(Call& call) {
  const Range pages = pages_at(call.a, call.b);
  switch (as_int(call.c)) {
    case MADV_NORMAL ... MADV_SEQUENTIAL:
    case MADV_DOFORK:
    case MADV_MERGEABLE ... MADV_DODUMP:
    case MADV_KEEPONFORK: return advise_mappings(call);
    case MADV_WILLNEED:
    case MADV_COLD:
    case MADV_PAGEOUT:
    case collapse: return call.forward();
    case MADV_DONTNEED:
    case dont_need_locked:
      // It stops at a locked page, and a linked array may lie in a shared mapping, which keeps its bytes.
      if (has_arrays(pages)) give_up(pages, linked_array_count == 0 && !is_barred(pages));
      return call.forward();
    case MADV_FREE:
    case MADV_REMOVE:
    case populate_read:
    case populate_write: return release_pages(call);
    case identify_advice: identify(as_pointer<const void*>(call.a)); return 0;
    default: return exclude_pages(call);
  }
}

// libc ignores POSIX_MADV_DONTNEED and hands any other advice to Linux.
Word advise_posix(Call& call) { return as_int(call.c) == POSIX_MADV_DONTNEED ? call.forward() : advise(call); }

Word lock_all(Call& call) {
  give_up(known_addresses, false);
  const Word result = call.forward();
  if (as_int(result) == 0) step_down("the program locks all its memory");
  return result;
}

Address program_break() { return os::sys(SYS_brk, 0); }

Word set_break(Call& call) {
  if (runtime_in_use && call.a != 0) give_up({call.a, program_break()}, false);
  return call.forward();
}

Word move_break(Call& call) {
  if (runtime_in_use && static_cast<intptr_t>(call.a) < 0)
    give_up({program_break() + call.a, program_break()}, false);
  return call.forward();
}

Word attach_segment(Call& call) {
  shmid_ds segment{};
  if (call.b != 0 && os::sys(SYS_shmctl, call.a, IPC_STAT, &segment) == 0)
    exclude(bytes_at(align_down(call.b, page_bytes), segment.shm_segsz));
  return call.forward();
}

// Only a linked array can lie in a segment, and only Linux knows where it ends.
Word detach_segment(Call& call) {
  if (linked_array_count != 0) give_up({call.a, known_addresses.end}, false);
  return call.forward();
}

// Only the loader knows which libraries will go with this one. But a driver that closes a kernel
// must not wait for the fetch of others' data.
Word close_library(Call& call) {
  ++libraries_closing;
  if (runtime_in_use && !is_own_call())
    release_library_data(DriverScope::active() ? as_pointer<link_map>(call.a) : nullptr);
  const Word result = call.forward();
  --libraries_closing;
  return result;
}

}  // namespace

GUARD_BOTH(mmap, map);
GUARD_FUNCTION(mmap64, map);
GUARD_BOTH(munmap, unmap);
GUARD_BOTH(mremap, remap);
GUARD_BOTH(remap_file_pages, release_pages);
GUARD_BOTH(mprotect, protect);
GUARD_BOTH(pkey_mprotect, protect_with_key);
GUARD_BOTH(mseal, exclude_pages);
GUARD_BOTH(madvise, advise);
GUARD_FUNCTION(posix_madvise, advise_posix);
BOTH(process_madvise, in<iovec>(b, c));
GUARD_BOTH(mlock, exclude_pages);
GUARD_BOTH(mlock2, exclude_pages);
GUARD_BOTH(mlockall, lock_all);
GUARD_NUMBER(mbind, release_pages);
GUARD_BOTH(brk, set_break);
GUARD_FUNCTION(sbrk, move_break);
GUARD_FUNCTION(__sbrk, move_break);
GUARD_BOTH(shmat, attach_segment);
GUARD_BOTH(shmdt, detach_segment);
GUARD_FUNCTION(dlclose, close_library);

}  // namespace gpuvm::guard
