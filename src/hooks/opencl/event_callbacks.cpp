// An event's callback may fall due before the arrays can be fetched, as when the event is that of a deferred
// download. To wait for them in clSetEventCallback would stall the program, and have the driver call back at
// once, under the caller's locks. So another thread fetches, and a marker in the event's queue waits for it.
// A callback that comes too early is put off until the marker: still the driver calls it, ahead of the commands
// that were enqueued after it was set.
#include "hooks/opencl/call.h"

namespace gpuvm::hooks {
namespace {

using Function = void (*)(cl_event, cl_int, void*);

struct Callback {
  Function function;
  void* data;
  cl_event event;

  // The rest is for one that has a marker, and is guarded by the mutex.
  cl_command_queue queue = nullptr;
  FenceRef after_marker = {};  // over when a driver that waits for callbacks has run the marker's
  bool marker_passed = false;
  uint64_t put_off_as = 0;  // the count of such callbacks, with this one
  cl_int status = CL_COMPLETE;
  std::atomic<int> owners = 1;
};

constinit os::Mutex mutex(os::Rank::handles);
constinit os::NeverDestroyed<os::Vector<cl_event>> closed_gates;
constinit os::NeverDestroyed<os::Vector<Callback*>> put_off;  // until they return
constinit std::atomic<uint64_t> put_off_count = 0;
constinit std::atomic<unsigned> overdue = 0;  // put off and yet to start; later ones must not overtake them

bool is_too_early() { return !arrays_are_safe() || overdue; }

void let_go(Callback& callback) {
  if (--callback.owners != 0) return;
  release_event(callback.event);
  os::destroy(&callback);
}

bool put_off_if_early(Callback& callback, cl_int status) {
  if (!callback.queue) return false;
  const os::Locked locked(mutex);
  if (callback.marker_passed || !is_too_early()) return false;
  callback.status = status;
  callback.put_off_as = ++put_off_count;
  ++overdue;
  put_off->push_back(&callback);
  return true;
}

void on_event(cl_event event, cl_int status, void* opaque) {
  auto& callback = *static_cast<Callback*>(opaque);
  if (!put_off_if_early(callback, status)) run_callback(callback.function, event, status, callback.data);
  let_go(callback);
}

void on_marker(cl_event, cl_int, void* opaque) {
  auto& callback = *static_cast<Callback*>(opaque);
  const bool was_put_off = [&] {
    const os::Locked locked(mutex);
    callback.marker_passed = true;
    return callback.put_off_as != 0;
  }();
  if (was_put_off) {
    --overdue;
    run_callback(callback.function, callback.event, callback.status, callback.data);
    const os::Locked locked(mutex);
    put_off->erase_if([&](const Callback* other) { return other == &callback; });
  }
  let_go(callback);
}

void open_gate(cl_event gate) {
  api(gate).clSetUserEventStatus(gate, CL_COMPLETE);
  api(gate).clReleaseEvent(gate);
}

void fetch_and_open_gates() {
  make_arrays_safe();
  os::Vector<cl_event> gates;
  {
    const os::Locked locked(mutex);
    gates = std::exchange(*closed_gates, {});
  }
  make_arrays_safe();  // those of a callback that was set meanwhile
  for (cl_event gate : gates) retire_callback(), open_gate(gate);
}

// Some drivers run the marker's callback on the thread that opens the gate. So that is no worker, which takes
// no signals, but counts as one of the driver's.
void open_after_fetching(cl_event gate) {
  {
    const os::Locked locked(mutex);
    closed_gates->push_back(gate);
    if (closed_gates->size() > 1) return;
  }
  const DriverScope in_driver;
  run_on_new_thread([](void*) -> void* { return fetch_and_open_gates(), nullptr; }, nullptr);
}

// Returns the user event that the marker waits for, or null if the callback gets no marker.
cl_event add_marker(Callback& callback, cl_int moment) {
  // The commands before the marker could be waiting for a user event that the callback sets.
  if (unset_user_events || opencl::status_of(callback.event) <= moment) return nullptr;
  auto* const queue = info<cl_command_queue>(callback.event, CL_EVENT_COMMAND_QUEUE);
  if (!queue) return nullptr;
  const DriverScope in_driver;
  const Api& cl = api(queue);
  cl_event gate = cl.clCreateUserEvent(info<cl_context>(callback.event, CL_EVENT_CONTEXT), nullptr);
  if (!gate) return nullptr;
  const InQueue enqueuing(queue);
  const auto mark_after = [&](std::initializer_list<cl_event> waits) {
    cl_event marker = nullptr;
    cl.clEnqueueMarkerWithWaitList(queue, waits.size(), waits.begin(), &marker);
    return marker ? opencl::adopt_event(marker) : FenceRef{};
  };
  const FenceRef marker = mark_after({gate, callback.event});
  if (marker) callback.after_marker = mark_after({opencl::event_of(marker)});
  cl.clFlush(queue);
  ++callback.owners;
  if (marker &&
      cl.clSetEventCallback(opencl::event_of(marker), CL_COMPLETE, on_marker, &callback) == CL_SUCCESS) {
    callback.queue = queue;
    return gate;
  }
  --callback.owners;
  open_gate(gate);
  return nullptr;
}

// The reference keeps what gpuvm knows of the event, for the callback to ask.
cl_int set_event_callback(cl_event event, cl_int moment, Function function, void* data) {
  const auto set = api(event).clSetEventCallback;
  if (!function || !front_end || in_forked_child || retain_event(event) != CL_SUCCESS)
    return call_collectable(set, event, moment, function, data);
  auto& callback = *os::create<Callback>(function, data, event);
  cl_event gate = nullptr;
  announce_callback();
  if (is_too_early()) {
    const SignalsBlocked blocked(signals_to_postpone());
    if (!make_arrays_safe_at_once() || overdue) {
      // The gate counts as a callback too, since the real one may be over first. A download that was deferred
      // behind the gate would hold up the thread that is to open it. Announcing waits, so it comes first.
      announce_callback();
      gate = add_marker(callback, moment);
      if (!gate) retire_callback();
    }
    if (!gate) make_arrays_safe();
  }
  const cl_int error = call_collectable(set, event, moment, on_event, &callback);
  if (gate) open_after_fetching(gate);
  if (error == CL_SUCCESS) return error;
  retire_callback();
  let_go(callback);
  return error;
}

}  // namespace

uint64_t callbacks_put_off() { return put_off_count; }

void await_callbacks_put_off(uint64_t count_before, std::span<const cl_event> events) {
  if (put_off_count == count_before) return;
  for (cl_event event : events) {
    auto* const queue = info<cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE);
    Fences markers;
    {
      const os::Locked locked(mutex);
      for (const Callback* callback : *put_off)
        if (callback->put_off_as > count_before && callback->queue == queue)
          markers.push_back(callback->after_marker);
    }
    for (const FenceRef& marker : markers) wait_in_driver([&] { return marker.wait(); });
  }
}

void cover_event_callbacks(Api& table) { table.clSetEventCallback = set_event_callback; }

}  // namespace gpuvm::hooks
