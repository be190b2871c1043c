// Calls that make, move, replace, lock, protect or remove pages. Bytes are dropped only when the call is sure
// to destroy them, and released otherwise, so that a call which fails loses nothing.
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <unistd.h>

#include <span>

#include "guard/buffers.h"
#include "guard/probes.h"
#include "memory/heap_blocks.h"
#include "memory/host_room.h"
#include "memory/page_set.h"
#include "memory/provenance.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "memory/static_data.h"
#include "memory/step_down.h"
#include "os/address_reuse.h"
#include "os/sandbox.h"

namespace gpuvm::guard {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;

// Advice that older headers lack.
constexpr int populate_read = 22, populate_write = 23, dont_need_locked = 24, collapse = 25;

// The pages of a call; none if Linux will refuse the address.
Range pages_at(Word address, size_t size) {
  return address % page_bytes == 0 ? bytes_at(address, size).outer(page_bytes) : Range{};
}

bool has_arrays(Range pages) {
  return runtime_in_use && !is_own_call() && !pages.empty() && (is_tracked(pages) || any_block(pages));
}

void give_up(Range pages) {
  if (has_arrays(pages)) release(pages);
}

// Shadows yield before the call fails, or before the program touches more than there is.
Word allocate(const Call& call, size_t touchable) {
  const auto is_short = [](Word result) { return as_int(result) == -1 && errno == ENOMEM; };
  return with_host_room(
      touchable, [&] { return call.forward(); }, is_short);
}

// For a call that takes the pages away, if its other arguments are good. At vm.max_map_count Linux cuts no
// hole, so what survives is fetched first: that may take mappings, and dropping then frees the two that a hole
// needs.
void give_up_dying(Range pages) {
  if (!is_ordinary(pages)) return release(pages);
  for (const Address end : {pages.begin, pages.end - 1})
    if (const std::optional<ArrayEntry> entry = find_array({end, end + 1}))
      for (const Range survivor : entry->bytes.around(entry->bytes.clip(pages)))
        settle_exactly(survivor, Access::write);
  drop(pages);
}

// Tries an anonymous mapping at another address. Huge pages would also need this one aligned.
bool would_map(const Call& call) {
  if ((call.d & (MAP_ANONYMOUS | MAP_HUGETLB)) != MAP_ANONYMOUS) return false;
  const long trial = os::sys(SYS_mmap, 0, call.b, call.c, call.d & ~(MAP_FIXED | MAP_POPULATE), call.e, call.f);
  if (trial >= 0) os::sys(SYS_munmap, trial, call.b);
  return trial >= 0;
}

Word map(Call& call) {
  const int flags = as_int(call.d);
  const Range replaced =
      (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED ? pages_at(call.a, call.b) : Range{};
  if (has_arrays(replaced)) (would_map(call) ? give_up_dying : release)(replaced);
  const Word address = allocate(call, call.c & PROT_WRITE ? call.b : 0);
  if (address == failure) return address;
  const Range pages = pages_at(address, call.b);
  constexpr int telling = MAP_TYPE | MAP_ANONYMOUS | MAP_STACK | MAP_GROWSDOWN | MAP_HUGETLB | MAP_LOCKED;
  const bool recorded = (flags & telling) == (MAP_PRIVATE | MAP_ANONYMOUS) &&
                        record_anonymous(pages, as_int(call.c) == read_write);
  if (!recorded) record_foreign(pages, address == call.a);
  if ((flags & (MAP_TYPE | MAP_ANONYMOUS)) != (MAP_PRIVATE | MAP_ANONYMOUS)) record_file(pages);
  return address;
}

Word unmap(Call& call) {
  const Range pages = pages_at(call.a, call.b);
  if (!known_addresses.contains(pages)) {
    give_up(pages);
    return call.forward();
  }
  const bool was_anonymous = is_anonymous(pages);
  if (has_arrays(pages)) give_up_dying(pages);
  forget_anonymous(pages);
  const Word result = call.forward();
  if (as_int(result) != 0 && was_anonymous) remember_anonymous(pages);
  return result;
}

Word remap(Call& call) {
  const Range before = pages_at(call.a, call.b);
  const bool to_chosen_address = call.d & MREMAP_FIXED;
  const bool was_anonymous = !before.empty() && is_anonymous(before);
  const bool plain = was_anonymous && !is_barred(before);
  if (known_addresses.contains(before)) forget_anonymous(before);
  give_up(before);
  if (to_chosen_address) give_up(pages_at(call.e, call.c));
  const Word address = allocate(call, call.c - std::min(call.b, call.c));
  if (was_anonymous && (address == failure || call.d & MREMAP_DONTUNMAP)) remember_anonymous(before);
  if (address == failure) return address;
  const Range after = pages_at(address, call.c);
  if (!plain || !record_anonymous(after, true)) record_foreign(after, to_chosen_address);
  return address;
}

Word protect(Call& call) {
  const Range pages = pages_at(call.a, call.b);
  const bool plain = as_int(call.c) == read_write;
  if (!plain) record_restricted(pages);
  give_up(pages);
  const Word result = call.c & PROT_WRITE ? allocate(call, call.b) : call.forward();
  if (plain && as_int(result) == 0) record_writable(pages);
  return result;
}

Word exclude_pages(Call& call) {
  if (!is_own_call()) exclude(bytes_at(call.a, call.b).outer(page_bytes));
  return call.forward();
}

Word release_pages(Call& call) {
  give_up(pages_at(call.a, call.b));
  return call.forward();
}

Word protect_with_key(Call& call) {
  if (as_int(call.d) <= 0) return protect(call);
  if (!is_own_call()) leave_to_driver(pages_at(call.a, call.b));
  return call.forward();
}

// Pages that a fetch has moved aside would miss the advice, and never be one mapping with the rest again.
Word advise_mappings(Call& call) {
  if (const Range pages = pages_at(call.a, call.b); has_arrays(pages)) {
    // The next owner of a block has not asked for it. NumPy advises huge pages for every array.
    if (as_int(call.c) != MADV_HUGEPAGE && any_block(pages)) release(pages);
    for_each_array(pages, [&](const LockedArray& array) {
      const Range part = array->pages().clip(pages);
      os::sys(SYS_madvise, part.begin, part.size(), call.c);
    });
  }
  return call.forward();
}

enum class Effect : uint8_t { none, on_mappings, zeroes, on_bytes, lasting };

Effect effect_of(Word advice) {
  switch (as_int(advice)) {
    case MADV_NORMAL ... MADV_SEQUENTIAL:
    case MADV_DOFORK:
    case MADV_MERGEABLE ... MADV_DODUMP:
    case MADV_KEEPONFORK: return Effect::on_mappings;
    case MADV_WILLNEED:
    case MADV_COLD:
    case MADV_PAGEOUT:
    case collapse: return Effect::none;
    case MADV_DONTNEED:
    case dont_need_locked: return Effect::zeroes;
    case MADV_FREE:
    case MADV_REMOVE:
    case populate_read:
    case populate_write: return Effect::on_bytes;
    default: return Effect::lasting;
  }
}

Word advise(Call& call) {
  if (as_int(call.c) == identify_advice) {
    identify(as_pointer<const void*>(call.a));
    return 0;
  }
  switch (effect_of(call.c)) {
    case Effect::none: break;
    case Effect::on_mappings: return advise_mappings(call);
    case Effect::zeroes:
      // It stops at a locked or sealed page, and a shared mapping keeps its bytes.
      if (const Range pages = pages_at(call.a, call.b); has_arrays(pages))
        (is_ordinary(pages) && !is_barred(pages) ? drop : release)(pages);
      break;
    case Effect::on_bytes: return release_pages(call);
    case Effect::lasting: return exclude_pages(call);
  }
  return call.forward();
}

// Nothing is dropped, since the descriptor may be another process's, and the call may stop half way.
void advise_process(Buffers& call, Word vectors, size_t count, Effect effect) {
  if (count > UIO_MAXIOV) return;
  const auto* first = effect == Effect::lasting ? call.peek<const iovec>(vectors, count)
                                                : call.peek_to_hold<const iovec>(vectors, count);
  if (!first || effect == Effect::none) return;
  for (const iovec& vector : std::span(first, count)) {
    const Range pages = pages_at(address_of(vector.iov_base), vector.iov_len);
    if (effect == Effect::lasting)
      Buffers::keep(pages.begin, pages.size());
    else
      give_up(pages);
  }
}

// libc ignores POSIX_MADV_DONTNEED and hands any other advice to Linux.
Word advise_posix(Call& call) { return as_int(call.c) == POSIX_MADV_DONTNEED ? call.forward() : advise(call); }

Word lock_all(Call& call) {
  give_up(known_addresses);
  const Word result = call.forward();
  if (as_int(result) == 0)
    step_down(Level::staged, "the program locks all its memory", "Let it lock only what it needs, with mlock.");
  return result;
}

Address program_break() { return os::sys(SYS_brk, 0); }

Word set_break(Call& call) {
  if (call.a == 0 || !runtime_in_use || os::sandboxed) return call.forward();
  const Address before = program_break();
  give_up({call.a, before});
  return allocate(call, Range{before, call.a}.size());
}

Word move_break(Call& call) {
  if (static_cast<intptr_t>(call.a) >= 0) return allocate(call, call.a);
  if (any_arrays()) give_up({program_break() + call.a, program_break()});
  return call.forward();
}

// Only a system call tells the segment's size. Without one, all that is older and lies above may be under it.
Word attach_segment(Call& call) {
  const Address begin = align_down(call.b, page_bytes);
  if (begin == 0) return allocate(call, 0);
  if (shmid_ds segment{}; !runtime_in_use || os::sandboxed) {
    if (call.c & SHM_REMAP || !heap_blocks.around(begin).empty()) exclude({begin, known_addresses.end});
  } else if (os::sys(SYS_shmctl, call.a, IPC_STAT, &segment) == 0) {
    exclude(bytes_at(begin, segment.shm_segsz));
  }
  return allocate(call, 0);
}

// Only a linked array can lie in a segment, and only Linux knows where it ends.
Word detach_segment(Call& call) {
  if (linked_array_count != 0) give_up({call.a, known_addresses.end});
  return call.forward();
}

// Only the loader knows which libraries will go with this one. But a driver that closes a kernel
// must not wait for the fetch of others' data.
Word close_library(Call& call) {
  ++libraries_closing;
  if (runtime_in_use && !is_own_call())
    release_library_data(DriverScope::active() ? as_pointer<link_map>(call.a) : nullptr);
  os::before_giving_up_addresses();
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
BOTH(process_madvise, advise_process(*this, b, c, effect_of(d)));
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
