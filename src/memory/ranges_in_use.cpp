#include "memory/ranges_in_use.h"

#include <cerrno>

#include "os/arena.h"
#include "os/pages.h"
#include "os/signals.h"
#include "os/thread.h"

namespace gpuvm {
namespace {

// Records are never freed. One whose thread has ended is found out by its id, as no destructor is safe to
// register from a signal handler.
constinit std::atomic<ThreadRanges*> all_threads;

bool has_ended(pid_t thread) { return os::sys(SYS_tgkill, os::sys(SYS_getpid), thread, 0) == -ESRCH; }

void retire_if_ended(ThreadRanges& record) {
  constexpr pid_t retiring = -1;
  pid_t owner = record.owner;
  if (owner <= 0 || !has_ended(owner) || !record.owner.compare_exchange_strong(owner, retiring)) return;
  record.size = 0;
  record.linger({});
  record.owner = 0;
}

ThreadRanges* take_vacant(pid_t self) {
  for (ThreadRanges* record = all_threads; record; record = record->next)
    if (pid_t vacant = 0; record->owner == 0 && record->owner.compare_exchange_strong(vacant, self))
      return record;
  return nullptr;
}

// A page of fresh records; the arena's lock could be held across a fork that the runtime has not seen.
bool add_vacant_records() {
  const size_t count = 4 * os::page_size() / sizeof(ThreadRanges);
  auto* records = static_cast<ThreadRanges*>(os::map(count * sizeof(ThreadRanges)));
  if (!records) return false;
  for (size_t index = 0; index + 1 < count; ++index) records[index].next = &records[index + 1];
  ThreadRanges*& last_next = records[count - 1].next;
  last_next = all_threads;
  while (!all_threads.compare_exchange_weak(last_next, records)) {
  }
  return true;
}

}  // namespace

ThreadRanges& ThreadRanges::adopt() {
  const os::SignalsBlocked blocked;
  const pid_t self = os::thread_id();
  if (!own_) own_ = take_vacant(self);
  if (!own_)
    for (ThreadRanges* record = all_threads; record; record = record->next) retire_if_ended(*record);
  while (!own_ && !(own_ = take_vacant(self))) {
    static constinit thread_local ThreadRanges unlisted{};
    if (!add_vacant_records()) return unlisted;
  }
  return *own_;
}

void ThreadRanges::widen_last(Range bytes) {
  Slot& last = slots.back();
  const Range hull = bytes.hull({last.begin, last.end});
  last.begin = hull.begin;
  last.end = hull.end;
  last.access = Access::write;
}

void ThreadRanges::keep_only_mine() {
  if (own_) own_->owner = os::thread_id();
}

Range part_in_use(Range pages, Access at_least) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  Range hull;
  for (ThreadRanges* record = all_threads; record; record = record->next) {
    const Range lingering =
        Range{record->lingering_begin, record->lingering_end}.outer(os::page_size()).clip(pages);
    if (!lingering.empty()) retire_if_ended(*record);
    if (record->lingering_end) hull = hull.hull(lingering);
    for (unsigned index = 0; index < record->size; ++index) {
      const ThreadRanges::Slot& slot = record->slots[index];
      const Range part = Range{slot.begin, slot.end}.outer(os::page_size()).clip(pages);
      if (part.empty() || slot.access < at_least) continue;
      retire_if_ended(*record);  // it may have been cancelled inside the call
      if (index < record->size) hull = hull.hull(part);
    }
  }
  return hull;
}

}  // namespace gpuvm
