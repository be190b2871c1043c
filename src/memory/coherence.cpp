#include "memory/coherence.h"

#include "device/transfer.h"
#include "memory/block_pool.h"
#include "memory/mapping_budget.h"
#include "memory/publish.h"
#include "memory/ranges_in_use.h"
#include "memory/reserve.h"
#include "os/mappings.h"
#include "os/process.h"
#include "os/thread.h"
#include "os/workers.h"
#include "signals/program_segv.h"

namespace gpuvm {
namespace {

using os::Protection;

constinit std::atomic<uint64_t> opening_count = 0;

// Raises the protection of the pages to what the access needs; false if Linux has no mapping to spare, or the
// demand was too weak.
bool open_pages(Array& array, Range pages, Access access, OnlyCopy only_copy, Demand demand = Demand::needed) {
  constexpr size_t step_bytes = 64 * MiB;  // so that whoever waits sees progress
  const Protection wanted = protection_for(access);
  // Not for a freed array, nor for the edges of a transfer.
  const bool gives_up =
      access == Access::write && only_copy == OnlyCopy::fetch && pages.size() > os::page_size();
  for (pages = pages.clip(array.pages()); !pages.empty();) {
    const Run run = array.runs.at(pages.begin);
    Range done = run.pages.clip(pages);
    if (run.protection() < wanted) {
      if (!(run.copies & host_copy) && only_copy == OnlyCopy::fetch)
        done = publish(array, source_of(array, run.copies),
                       array.sites.of_one_site(done.clip(Range::of(done.data(), step_bytes))), wanted, demand);
      else if (!os::protect(done, wanted))
        done = {};
      ++opening_count;
      if (done.empty()) return false;
      note_progress();
      if (gives_up) LastSites::note_given_up(array.bytes);
      array.runs.assign(done, access == Access::write ? host_copy : run.copies | host_copy);
    }
    pages.begin = done.end;
  }
  return true;
}

void open_surely(Array& array, Range pages, Access access, OnlyCopy only_copy) {
  const FetchBatch batch(array);
  constexpr unsigned most_attempts = 8;  // other threads may need the reserve at the same moment
  bool opened = open_pages(array, pages, access, only_copy);
  for (unsigned attempt = 0; !opened; os::pause_after(attempt++)) {
    if (attempt == most_attempts)
      os::die("cannot give the array at ", array.bytes, " back to the host: Linux refuses to map its pages");
    // Giving all of the array back to the host only merges mappings.
    mappings_ran_out();
    opened = open_pages(array, array.pages(), Access::write, OnlyCopy::fetch);
  }
}

// Takes access away. After a failure the pages are as their runs say.
bool close_pages(Array& array, Range pages, Protection protection) {
  const Range open = array.runs.hull_where(pages, [&](Run run) { return run.protection() > protection; });
  if (open.empty()) return true;
  // In a block that would commit huge pages, and its mapping has an identity already.
  if (!std::exchange(array.populated, true) && !lies_in_block(array.pages())) {
    os::populate(os::page_at(array.pages().begin));
    os::populate(os::page_at(array.pages().end - 1));
  }
  if (os::protect(open, protection)) return true;
  mappings_ran_out();
  for (const Run run : array.runs.in(open)) restore_protection(run.pages, run.protection());
  ++opening_count;
  return false;
}

bool copy_from_other_device(Array& array, Replica& replica, Run run) {
  Replica& source = source_of(array, run.copies);
  if (source.device().driven_by != replica.device().driven_by) return false;
  const Range offsets = array.offsets(run.pages).clip({0, std::min(source.buffer.size, replica.buffer.size)});
  // Between different gaps, some bytes must come from the host or go there.
  if (!source.buffer.covers(replica.buffer, offsets) || !replica.buffer.covers(source.buffer, offsets))
    return false;
  if (array.copy_later(source, replica, offsets)) return true;
  const BorrowedQueue queue(replica.device());
  if (!queue || !replica.await(offsets, Access::write) || !source.await(offsets, Access::read) ||
      !replica.buffer.copy_from(*queue, source.buffer, offsets.begin, offsets.size()))
    return false;
  if (!source.is_alias_of(replica)) count(Counter::device_copied, source.buffer.bytes_in(offsets));
  return true;
}

// Returns false if the device failed.
bool send(Array& array, Replica& replica, Run run, bool protect) {
  if (!(run.copies & host_copy)) {
    if (copy_from_other_device(array, replica, run)) {
      array.runs.assign(run.pages, run.copies | replica.bit);
      return true;
    }
    to_host(array, run.pages, Access::read);
    run.copies = array.runs.at(run.pages.begin).copies;
  }
  // Protect first and read second, so that no write falls between.
  const bool watched = run.copies != host_copy || (protect && close_pages(array, run.pages, Protection::read));
  if (watched) array.runs.assign(run.pages, run.copies | replica.bit);
  const PinInUse pin = array.pin_of(replica.device(), run.pages);
  if (array.upload(replica, array.offsets(run.pages).begin, run.pages, pin.get())) {
    array.note_moved(Direction::upload, run.pages.size());
    return true;
  }
  to_host(array, run.pages, Access::write);
  return false;
}

void download_now(Array& array, Replica& replica, Range pages) {
  for (const Run run : array.runs.in(pages)) {
    to_host(array, run.pages, Access::write);
    if (run.copies & host_copy) fetch(array, replica, run.pages);
  }
}

}  // namespace

Replica& source_of(const Array& array, Copies copies) {
  const auto holds = [&](const Replica* replica) { return replica->bit & copies; };
  if (array.replicas.size() > 1)
    for (Replica* replica : array.replicas)
      if (holds(replica) && array.pin_of(replica->device(), array.pages())) return *replica;
  return **array.replicas.find_if(holds);
}

void to_host(Array& array, Range pages, Access access) { open_surely(array, pages, access, OnlyCopy::fetch); }

bool try_to_host(Array& array, Range pages, Access access, Demand demand) {
  const FetchBatch batch(array);
  return open_pages(array, pages, access, OnlyCopy::fetch, demand);
}

void discard_copies(Array& array, Range pages) { open_surely(array, pages, Access::write, OnlyCopy::discard); }

bool may_protect() {
  if (is_barred_from(Level::lazy)) return false;
  if (!guards_are_live) program_segv::stay_in_front();
  return true;
}

Bypass why_not_protecting() {
  return in_forked_child ? Bypass::forked_child : level == Level::lazy ? Bypass::paused : Bypass::stepped_down;
}

Protectable protectable(Array& array, Range pages, Access lost) {
  ++array.generation;
  array.faults = {};
  if (array.is_read_only()) return {{}, Bypass::barred_memory};
  if (!may_protect()) return {{}, why_not_protecting()};
  pages = pages.clip(array.pages());
  const bool whole_again = pages == array.pages() && !array.runs.all_host();
  if ((!whole_again && mappings_are_short(array.bytes.size())) || !keep_reserve())
    return {{}, Bypass::too_many_mappings};

  // From here on, whoever lists these pages as in use takes the lock to settle them.
  array.open_pages[static_cast<size_t>(Access::write)] = 0;
  if (lost == Access::read) array.open_pages[static_cast<size_t>(Access::read)] = 0;
  const Range in_use = part_in_use(pages, lost);
  if (in_use.empty()) return {pages, Bypass::small};
  return {pages.larger_side_of(in_use), Bypass::memory_in_use};
}

bool close_for_now(Array& array) { return close_pages(array, array.pages(), Protection::none); }

void reopen(Array& array) {
  for (const Run run : array.runs.in(array.pages())) restore_protection(run.pages, run.protection());
  ++opening_count;
}

bool to_device(Array& array, Replica& replica, Range pages, Range to_protect) {
  const auto send_all = [&](Range part, bool protect) {
    for (const Run run : array.runs.in(part))
      if (!(run.copies & replica.bit) && !send(array, replica, run, protect)) return false;
    return true;
  };
  const auto [below, above] = pages.around(to_protect);
  return send_all(below, false) && send_all(to_protect, true) && send_all(above, false);
}

void assume_sent(Array& array, Replica& replica, Range to_protect) {
  if (!close_pages(array, to_protect, Protection::read)) return;
  for (const Run run : array.runs.in(to_protect)) array.runs.assign(run.pages, run.copies | replica.bit);
}

void fetch_gaps(Array& array, const Replica& replica, Range pages) {
  if (!replica.buffer.is_image) return;
  for (const Run run : array.runs.in(pages.clip(array.pages())))
    if (!(run.copies & (host_copy | replica.bit)) &&
        !replica.buffer.covers(source_of(array, run.copies).buffer, array.offsets(run.pages)))
      to_host(array, run.pages, Access::read);
}

bool leave_on(Array& array, Replica& replica, Range pages) {
  if (!close_pages(array, pages, Protection::none)) return false;
  array.runs.assign(pages, replica.bit);
  return true;
}

void written_on(Array& array, Replica& replica, Range pages, Range to_protect) {
  if (!leave_on(array, replica, to_protect)) to_protect = {};
  // Stale copies must be gone before any page is fetched: a fetch may widen to the whole array.
  for (const Run run : array.runs.in(pages))
    if (!(run.copies & host_copy)) array.runs.assign(run.pages, replica.bit);
  for (const Range rest : pages.around(to_protect)) download_now(array, replica, rest);
}

bool forget_vanished_pages(Array& array) {
  if (guards_are_live) return false;
  bool any = false;
  for (Run run : array.runs.in(array.pages())) {
    if (run.copies == host_copy) continue;
    for (Range gone; !(gone = os::first_changed(run.pages, run.protection())).empty();
         run.pages.begin = gone.end) {
      array.runs.assign(gone, host_copy);
      any = true;
    }
  }
  return any;
}

void remove_copies(Array& array, Copies removed, OnlyCopy only_copy) {
  forget_vanished_pages(array);
  const auto left_of = [&](Run run) { return run.copies & ~removed; };
  for (const Run run : array.runs.in(array.pages()))
    if (run.copies & removed && !(left_of(run) & replica_copies))
      open_surely(array, run.pages, Access::write, only_copy);
  for (const Run run : array.runs.in(array.pages())) array.runs.assign(run.pages, left_of(run));
}

bool attach(Array& array, Replica& replica) {
  Copies vacant = replica_copies;
  for (const Replica* other : array.replicas) vacant &= ~other->bit;
  replica.bit = vacant & -vacant;
  if (vacant) array.replicas.push_back(&replica);
  return vacant;
}

void detach(Array& array, Replica& replica, OnlyCopy only_copy) {
  remove_copies(array, replica.bit | clean_copy, only_copy);
  array.on_detach(replica);
  array.replicas.erase(std::find(array.replicas.begin(), array.replicas.end(), &replica));
}

uint64_t openings() { return opening_count; }

}  // namespace gpuvm
