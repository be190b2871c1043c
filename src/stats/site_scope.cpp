#include "stats/site_scope.h"

#include <bit>
#include <cstdlib>
#include <utility>

#include "os/pages.h"
#include "os/shared_memory.h"
#include "os/syscall.h"
#include "os/thread.h"
#include "stats/reasons.h"

namespace gpuvm {
namespace {

uint64_t since_start() { return os::now_ns() - recording->start; }

Recording::Slice& present_slice() {
  const uint64_t moment = since_start() >> Recording::first_slice_bits;
  const auto level = std::bit_width(moment >> Recording::level_bits);
  return recording->timeline[level][moment >> level];
}

}  // namespace

void open_recording() {
  const char* path = secure_getenv(Recording::variable);
  auto* mapped = static_cast<Recording*>(path ? os::map_shared(path, sizeof(Recording)) : nullptr);
  if (!mapped) return;
  if (mapped->format == Recording::current_format)
    recording = mapped;
  else
    os::unmap(Range::of(mapped, sizeof(Recording)));
}

void SiteScope::begin(Work work, SiteId site) {
  work_ = work;
  outer_ = std::exchange(tally_, {site, 0, 0, 0});
  is_behind_kernels_ = work == Work::call && busy_queues_;
  begin_ = since_start();
}

void SiteScope::end() const {
  const Tally tally = std::exchange(tally_, outer_);
  const uint64_t now = since_start();
  Recording::Site& site = recording->sites[tally.site];
  site.nanoseconds[static_cast<size_t>(work_)] += now - begin_;
  tally_.nested_nanoseconds += now - begin_;
  const uint64_t own = now - begin_ - tally.nested_nanoseconds;
  // A worker's fetch for the host lies within a fault, and nobody waits for one of an idle result.
  const Need need = FetchFor::current().need;
  if (is_behind_kernels_)
    ++site.calls_behind_kernels, site.nanoseconds_behind_kernels += own;
  else if (work_ != Work::wait && (work_ != Work::fetch || (need != Need::host && need != Need::idle)))
    site.held_up_nanoseconds += own;
  if (!recording->wants_events || work_ > Work::fetch) return;
  const uint64_t index = recording->event_count++;
  if (index >= recording->events.size()) return;
  Recording::Event& event = recording->events[index];
  event.site = tally.site;
  event.process = os::sys(SYS_getpid);
  event.thread = os::sys(SYS_gettid);
  event.begin = begin_;
  event.end = now;
  event.requested = tally.requested;
  event.moved = tally.moved;
  event.work = work_;
}

void SiteScope::charge(Counter counter, uint64_t amount) {
  recording->sites[tally_.site].counters[static_cast<size_t>(counter)] += amount;
  if (counter == Counter::upload_requested || counter == Counter::download_requested) {
    tally_.requested += amount;
    present_slice().requested += amount;
  } else if (counter == Counter::uploaded || counter == Counter::downloaded) {
    tally_.moved += amount;
    present_slice().moved += amount;
  } else if (counter == Counter::faults) {
    present_slice().faults += amount;
  }
}

void SiteScope::charge(Bypass reason, uint64_t bytes) {
  recording->sites[tally_.site].bypassed_bytes[static_cast<size_t>(reason)] += bytes;
}

void SiteScope::charge(Need need, uint64_t bytes) {
  Recording::Site& site = recording->sites[tally_.site];
  site.fetched_for[static_cast<size_t>(need)] += bytes;
  if (const StackId place = FetchFor::current().place; place && ends_protection(need))
    site.protection_ended_at = place;
}

}  // namespace gpuvm
