#include "hooks/program_code.h"

#include <pthread.h>

#include "engine/device_lock.h"
#include "memory/device_cache.h"

namespace gpuvm::hooks {
namespace {

bool is_idle(const Array& array) {
  const auto is_on_device = [](Run run) { return !(run.copies & host_copy); };
  return !array.pin.device && array.runs.hull_where(array.pages(), is_on_device).empty();
}

void untrack_shadowed(bool only_idle) {
  if (!any_shadowed_arrays()) return;
  const DriverScope in_driver;
  bool (*const at_once)(const Array&) = [](const Array&) { return true; };
  Range rest = Range::everything();
  while (const std::optional<ArrayEntry> entry = find_array(rest)) {
    rest.begin = entry->bytes.end;
    if (entry->linked) continue;
    LockedArray array(entry->bytes, only_idle ? at_once : nullptr);
    if (array && !array->linked && (!only_idle || is_idle(*array))) untrack(array);
  }
}

}  // namespace

// Like a user event, a callback can make the device's work wait for the program.
void announce_callback() { engine::before_user_event(); }
void retire_callback() { engine::after_user_event(); }

void untrack_idle_arrays() { untrack_shadowed(true); }
void untrack_arrays() { untrack_shadowed(false); }

void run_on_new_thread(void* (*body)(void*), void* argument) {
  if (pthread_t thread = 0; pthread_create(&thread, nullptr, body, argument) == 0)
    pthread_detach(thread);
  else
    body(argument);
}

ProgramScope::ProgramScope() {
  if (unblocked_) os::change_mask(SIG_UNBLOCK, unblocked_);
}

ProgramScope::~ProgramScope() {
  if (unblocked_) os::change_mask(SIG_BLOCK, unblocked_);
  os::kept_from_driver |= unblocked_;
  in_program_call = was_in_call_;
}

}  // namespace gpuvm::hooks
