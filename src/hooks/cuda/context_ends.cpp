// Before a context ends, gpuvm fetches what only that holds, and gives up all its handles there.
#include "engine/device_lock.h"
#include "hooks/cuda/call.h"
#include "hooks/cuda/captures.h"
#include "hooks/cuda/host_functions.h"
#include "hooks/cuda/linked_results.h"
#include "hooks/cuda/registered.h"
#include "memory/exit.h"
#include "memory/pending_io.h"
#include "os/process.h"
#include "os/thread.h"
#include "stats/site_scope.h"

namespace gpuvm::hooks::cuda {
namespace {

using Life = ProgramContext::Life;

// As far as the hooks have seen. Further devices count as unseen.
struct Primary {
  std::atomic<Context> handle;
  std::atomic<int> references;
};
constinit std::array<Primary, 64> primaries{};

Primary* primary_of(int device) {
  return static_cast<size_t>(device) < primaries.size() ? &primaries[device] : nullptr;
}

// Null stands for any context, and a negative number for any device.
struct Ending {
  Context handle = nullptr;
  int device = -1;
  bool is_certain = false;    // or it may only lose a reference
  bool frees_handle = false;  // for any thread's next context

  bool names(Context its_handle, int its_device) const {
    return its_handle && (handle ? its_handle == handle : device < 0 || its_device == device);
  }
};

Ending ending_of_primary(int device, bool is_certain) {
  const Primary* const primary = primary_of(device);
  return {primary ? primary->handle.load() : nullptr, device, is_certain};
}

template <class Visit>
void for_each_context(Ending ending, Visit visit) {
  for (ProgramContext& context : all_contexts())
    if (ending.names(context.handle, context.device)) visit(context);
}

void leave(ProgramContext& context) {
  for (; context.lent_fences; os::pause_after(0)) {
    pending_io::wait_for({.queue = &context});
    pending_io::forget_finished();
  }
  if (front_end) front_end.load()->leave(context);
}

// All that could be done has been, but a worker may be waiting for a kernel that never ends.
int end_at_exit(const Call& call, Ending ending) {
  for_each_context(ending, [](ProgramContext& context) {
    context.life = Life::abandoned;
    while (context.awaiting_idle) os::pause_after(0);
  });
  return call.forward();
}

// Copies in these contexts are the driver's from now on. Another thread may be ending one already.
os::Vector<ProgramContext*> begin_to_end(Ending ending) {
  os::Vector<ProgramContext*> contexts;
  for_each_context(ending, [&](ProgramContext& context) {
    while (context.life.exchange(Life::ending) == Life::ending) os::pause_after(0);
    if (ending.names(context.handle, context.device))
      contexts.push_back(&context);
    else
      context.life = Life::running;
  });
  engine::await_device_users();
  return contexts;
}

void forget(ProgramContext& context, Ending ending) {
  forget_host_functions(context);
  forget_captures(context);
  forget_registered(context);
  if (!ending.frees_handle) return;
  if (front_end) front_end.load()->on_destroyed(context);
  context.handle = nullptr;
}

// Leaving a context that lives on costs only time. Its work may be waiting for a copy in another.
int end(const Call& call, Ending ending) {
  if (has_synced_for_exit) return end_at_exit(call, ending);
  const DriverScope in_driver;
  const os::CancellationDeferred uncancelled;
  const FetchFor cause(Need::context_end);
  const os::Vector<ProgramContext*> contexts = begin_to_end(ending);
  // A linked device holds a reference of its own.
  for (LinkedDevice* device = LinkedDevice::latest; device && ending.is_certain; device = device->previous)
    if (ending.names(device->context.handle, device->id) && !device->context.was_reset())
      leave_linked_device(*device);
  for (ProgramContext* context : contexts) leave(*context);
  const int error = call.forward();
  for (ProgramContext* context : contexts) {
    if (error == success && ending.is_certain && ending.handle) forget(*context, ending);
    context->life = Life::running;
  }
  return error;
}

int destroy(const Call& call, Context handle) {
  return handle ? end(call, {.handle = handle, .is_certain = true, .frees_handle = true}) : call.forward();
}

}  // namespace

// (context, device)
int retain_primary(Call& call) {
  const int error = pass(call);
  if (Primary* const primary = primary_of(static_cast<int>(call[1])); primary && error == success) {
    primary->handle = *call.pointer<Context>(0);
    ++primary->references;
  }
  return error;
}

int release_primary(Call& call) {
  const int device = static_cast<int>(call[0]);
  Primary* const primary = primary_of(device);
  int references = primary ? primary->references.load() : 0;
  while (references && !primary->references.compare_exchange_weak(references, references - 1)) {
  }
  return references > 1 ? call.forward() : end(call, ending_of_primary(device, false));
}

int reset_primary(Call& call) { return end(call, ending_of_primary(static_cast<int>(call[0]), true)); }

int destroy_context(Call& call) { return destroy(call, call.pointer<CUctx_st>(0)); }

int destroy_green_context(Call& call) {
  Context handle = nullptr;
  if (cu.cuCtxFromGreenCtx) cu.cuCtxFromGreenCtx(&handle, call.pointer<void>(0));
  return destroy(call, handle);
}

int leave_all_contexts(Call& call) { return end(call, {}); }

}  // namespace gpuvm::hooks::cuda
