#include "linked/runtime.h"

#include "device/transfer.h"
#include "guard/probes.h"
#include "guard/raw_calls.h"
#include "memory/lifecycle.h"
#include "memory/step_down.h"
#include "os/settings.h"
#include "os/tasks.h"
#include "os/world.h"
#include "stats/call_site.h"
#include "stats/counters.h"

namespace gpuvm::linked {
namespace {

constinit std::atomic<Runtime*> the_runtime = nullptr;

// Guarded by the setup lock. Never empty between the two calls of gpuvm_pre_init.
constinit os::NeverDestroyed<os::Vector<pid_t>> threads_before_driver;

int open_runtime(const BackEnd& back_end, unsigned count, void** handles, int flags) {
  if (const int error = read_environment_once()) return error;
  if (in_forked_child) return fail(GPUVM_ESTATE, "the child of a fork cannot use devices");
  const size_t bytes = count * sizeof(Device*);
  auto* list = static_cast<Device**>(os::allocate(bytes));
  if (!list) return fail(GPUVM_ESALLOC, "there is no memory for the list of devices");
  guards_are_live = guard::is_live();
  prepare_call_sites();
  note_first_use();
  if (guards_are_live) guard::prepare_for_raw_calls();
  const int error = start_runtime() ? back_end.open(handles, {list, count})
                                    : fail(GPUVM_ESALLOC, "a worker thread cannot be started");
  if (error) {
    os::deallocate(list, bytes);
    return error;
  }
  timing_enabled = flags & GPUVM_STAT;
  auto* opened = os::create<Runtime>();
  opened->back_end = &back_end;
  opened->devices = {list, count};
  for (Device* device : opened->devices) device->serves_links = true;
  if (flags & GPUVM_UNLINK_NO_SYNC_BACK) sync_at_unlink = false;
  if (flags & GPUVM_WRITER_SIG_BLOCK) block_collector(true);
  the_runtime = opened;
  return 0;
}

}  // namespace

int read_environment_once() {
  static constinit bool done = false;
  static constinit os::Text complaint;
  if (done) return 0;
  if (const SettingSyntax* bad = read_environment(settings)) {
    complaint = os::Text(bad->variable, " must be ", bad->expected);
    return fail(GPUVM_EARG, complaint.c_str());
  }
  done = true;
  return 0;
}

Runtime* runtime() { return the_runtime; }

std::span<Device*> usable_devices() {
  return runtime() && !in_forked_child ? runtime()->devices : std::span<Device*>{};
}

Device* device_numbered(unsigned number) {
  const Runtime* opened = the_runtime;
  return opened && number < opened->devices.size() ? opened->devices[number] : nullptr;
}

}  // namespace gpuvm::linked

using namespace gpuvm;
using namespace gpuvm::linked;

int gpuvm_library_exists() { return 1; }

int gpuvm_pre_init(int flags) {
  if (flags != GPUVM_THREADS_BEFORE_INIT && flags != GPUVM_THREADS_AFTER_INIT)
    return fail(GPUVM_EARG, "the flags are not exactly one of the two GPUVM_THREADS_ flags");
  const os::Locked locked(setup_mutex);
  os::Vector<pid_t>& known = *threads_before_driver;
  if (flags == GPUVM_THREADS_BEFORE_INIT) {
    known.clear();
    known.push_back(0);
    os::for_each_thread([&](pid_t thread) { known.push_back(thread); });
    return 0;
  }
  if (known.empty()) return fail(GPUVM_ESTATE, "GPUVM_THREADS_BEFORE_INIT must come first");
  os::for_each_thread([&](pid_t thread) {
    if (std::find(known.begin(), known.end(), thread) == known.end()) os::never_stop(thread);
  });
  known.clear();
  return 0;
}

int gpuvm_init(unsigned ndevs, void** devs, int flags) {
  constexpr int allowed = GPUVM_API | GPUVM_STAT | GPUVM_WRITER_SIG_BLOCK | GPUVM_UNLINK_NO_SYNC_BACK;
  if (ndevs == 0 || ndevs > UINT16_MAX) return fail(GPUVM_EARG, "the number of devices is not from 1 to 65535");
  if (!(flags & GPUVM_API)) return fail(GPUVM_EARG, "the flags have neither GPUVM_OPENCL nor GPUVM_CUDA");
  if (flags & ~allowed) return fail(GPUVM_EARG, "a flag is not one of gpuvm_init's");
  const os::Locked locked(setup_mutex);
  if (runtime()) return fail(GPUVM_ETWICE, "gpuvm_init has succeeded already");
  if (flags & GPUVM_OPENCL && !devs) return fail(GPUVM_ENULL, "the list of queues is null");
  if ((flags & GPUVM_API) == GPUVM_API)
    return fail(GPUVM_EARG, "the flags have both GPUVM_OPENCL and GPUVM_CUDA");
  return open_runtime(flags & GPUVM_CUDA ? cuda_back_end : opencl_back_end, ndevs, devs, flags);
}
