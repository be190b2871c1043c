#include "hooks/program_code.h"

#include <pthread.h>

#include "engine/device_lock.h"
#include "memory/device_cache.h"
#include "signals/trapping.h"

namespace gpuvm::hooks {
namespace {

constinit std::atomic<uint64_t> copies_made_safe = 0;

bool needs_callback_thread(const Array& array) {
  return (array.edge_pins.device && !array.edge_pins.device->works_beside_callbacks()) ||
         array.replicas.find_if(
             [](const Replica* shadow) { return !shadow->device().works_beside_callbacks(); });
}

bool is_idle(const Array& array) {
  const auto is_on_device = [](Run run) { return !(run.copies & host_copy); };
  return !array.edge_pins.device && array.runs.hull_where(array.pages(), is_on_device).empty();
}

// Whether it could do so for every array.
bool make_safe(bool may_wait) {
  const uint64_t copies = engine::shadowed_copies;
  if (copies == copies_made_safe) return true;
  const DriverScope in_driver;
  const FetchFor cause(Need::callback);
  bool (*const at_once)(const Array&) = [](const Array&) { return true; };
  bool all = true;
  Fences writers;
  for_each_entry(Range::everything(), [&](const ArrayEntry& entry) {
    if (entry.linked) return;
    if (may_wait) await_downloads(entry.array);
    LockedArray array(entry.bytes, may_wait ? nullptr : at_once);
    if (!array || array->linked)
      all &= may_wait;
    else if (!needs_callback_thread(*array))
      for (FenceRef& writer : array->unfinished_writers(array->pages())) writers.push_back(std::move(writer));
    else if (may_wait || is_idle(*array))
      untrack(array);
    else
      all = false;
  });
  if (!may_wait && !(all && writers.empty())) return false;
  for (const FenceRef& writer : writers) std::ignore = writer.wait();
  raise_to(copies_made_safe, copies);
  return true;
}

}  // namespace

bool arrays_are_safe() { return engine::shadowed_copies == copies_made_safe; }
bool make_arrays_safe_at_once() { return make_safe(false); }
void make_arrays_safe() { make_safe(true); }

void run_on_new_thread(void* (*body)(void*), void* argument) {
  if (pthread_t thread = 0; pthread_create(&thread, nullptr, body, argument) == 0)
    pthread_detach(thread);
  else
    body(argument);
}

ProgramScope::ProgramScope() {
  trapping::arm();
  if (unblocked_) os::change_mask(SIG_UNBLOCK, unblocked_);
}

ProgramScope::~ProgramScope() {
  if (unblocked_) os::change_mask(SIG_BLOCK, unblocked_);
  os::kept_from_driver |= unblocked_;
  in_program_call = was_in_call_;
}

}  // namespace gpuvm::hooks
