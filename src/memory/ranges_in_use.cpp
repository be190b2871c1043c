#include "memory/ranges_in_use.h"

#include <pthread.h>

#include "memory/record_pool.h"
#include "os/pages.h"

namespace gpuvm {
namespace {

// Records are never freed, but pass from a thread that has ended to a new one.
constinit std::atomic<ThreadRanges*> all_threads;

void vacate(ThreadRanges& record) {
  record.size = 0;
  record.linger({});
  record.taken = false;
}

ThreadRanges* take_record() {
  for (ThreadRanges* record = all_threads; record; record = record->next)
    if (!record->taken && !record->taken.exchange(true)) return record;
  auto* fresh = static_cast<ThreadRanges*>(allocate_record(sizeof(ThreadRanges)));
  if (!fresh) return nullptr;
  fresh->taken = true;
  fresh->next = all_threads;
  while (!all_threads.compare_exchange_weak(fresh->next, fresh)) {
  }
  return fresh;
}

}  // namespace

// It is made early, since libc sets the first 32 keys with no lock or allocation, as a signal handler needs.
std::optional<pthread_key_t> ThreadRanges::exit_key() {
  constexpr pthread_key_t none = -1;
  static constinit std::atomic<pthread_key_t> key = none;
  const auto at_exit = [](void*) {
    if (ThreadRanges* record = own_.exchange(nullptr)) vacate(*record);
  };
  if (pthread_key_t fresh = none, known = none;
      key == none && pthread_key_create(&fresh, at_exit) == 0 && !key.compare_exchange_strong(known, fresh))
    pthread_key_delete(fresh);
  return key == none ? std::nullopt : std::optional(key.load());
}

[[gnu::constructor]] static void make_exit_key() { ThreadRanges::exit_key(); }

ThreadRanges& ThreadRanges::adopt() {
  static constinit thread_local ThreadRanges unlisted{};
  ThreadRanges* record = take_record();
  if (!record) return unlisted;
  if (ThreadRanges* by_handler = nullptr; !own_.compare_exchange_strong(by_handler, record)) {
    vacate(*record);
    return *by_handler;
  }
  if (const std::optional<pthread_key_t> key = exit_key()) pthread_setspecific(*key, record);
  return *record;
}

void ThreadRanges::widen_last(Range bytes) {
  Slot& last = slots.back();
  const Range hull = bytes.hull({last.begin, last.end});
  last.begin = hull.begin;
  last.end = hull.end;
  last.access = Access::write;
}

void ThreadRanges::keep_only_mine() {
  for (ThreadRanges* record = all_threads; record; record = record->next)
    if (record != own_) vacate(*record);
}

Range part_in_use(Range pages, Access at_least) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  Range hull;
  const auto add = [&](Range bytes) {
    if (!bytes.empty()) hull = hull.hull(bytes.outer(os::page_size()).clip(pages));
  };
  for (ThreadRanges* record = all_threads; record; record = record->next) {
    add({record->lingering_begin, record->lingering_end});
    for (unsigned index = 0; index < record->size; ++index)
      if (const ThreadRanges::Slot& slot = record->slots[index]; slot.access >= at_least)
        add({slot.begin, slot.end});
  }
  return hull;
}

}  // namespace gpuvm
