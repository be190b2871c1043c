// The entry points for events.
#include "hooks/opencl/call.h"

namespace gpuvm::hooks {
namespace {

KnownEvent look_up(cl_event event) {
  KnownEvent copy;
  known_events.update(event, [&](const KnownEvent& record) { return copy = record, true; });
  return copy;
}

void note_user_event_over() {
  --unset_user_events;
  engine::after_user_event();
}

cl_event create_user_event(cl_context context, cl_int* error) {
  ++unset_user_events;
  engine::before_user_event();
  // A marker behind the new event could fail while the commands that it stands for go on.
  pending_io::give_fences();
  cl_event event = pass<&Api::clCreateUserEvent>(context, error);
  if (event)
    known_events.add(event, {1, true, CL_COMMAND_USER, {}, {}});
  else
    note_user_event_over();
  return event;
}

cl_int set_user_event(cl_event event, cl_int status) {
  // A callback that this call runs may release the event, and a new one take its handle.
  const bool retained = retain_event(event) == CL_SUCCESS;
  const cl_int error = call_collectable(api(event).clSetUserEventStatus, event, status);
  if (!retained) return error;
  if (error == CL_SUCCESS)
    known_events.update(event, [](const KnownEvent& record) {
      if (record.unset) note_user_event_over();
      return !record.unset;
    });
  release_event(event);
  return error;
}

cl_int get_event_info(cl_event event, cl_event_info name, size_t size, void* value, size_t* size_out) {
  const cl_int error = pass<&Api::clGetEventInfo>(event, name, size, value, size_out);
  if (error != CL_SUCCESS || !value || (name != CL_EVENT_COMMAND_TYPE && name != CL_EVENT_REFERENCE_COUNT))
    return error;
  if (const KnownEvent record = look_up(event); record.last) {
    auto& answer = *static_cast<cl_uint*>(value);
    answer = name == CL_EVENT_COMMAND_TYPE ? record.type : answer - 1;
  }
  return error;
}

cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t size, void* value, size_t* size_out) {
  const cl_int error = pass<&Api::clGetEventProfilingInfo>(event, name, size, value, size_out);
  if (error != CL_SUCCESS || name == CL_PROFILING_COMMAND_END || name == CL_PROFILING_COMMAND_COMPLETE)
    return error;
  const KnownEvent record = look_up(event);
  if (record.first)
    pass<&Api::clGetEventProfilingInfo>(opencl::event_of(record.first), name, size, value, size_out);
  return error;
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  SmallArguments::settle_all(count, events);
  const uint64_t put_off = callbacks_put_off();
  const cl_int error = wait_in_driver(api(events[0]).clWaitForEvents, count, events);
  if (error == CL_SUCCESS) await_callbacks_put_off(put_off, {events, count});
  return error;
}

}  // namespace

cl_int retain_event(cl_event event) {
  known_events.update(event, [](KnownEvent& record) { return ++record.held; });
  return pass<&Api::clRetainEvent>(event);
}

// Commands that wait for a user event which is dropped unset never finish, nor would a shadow's behind them.
cl_int release_event(cl_event event) {
  known_events.update(event, [](KnownEvent& record) {
    if (--record.held == 0 && record.unset && !record.awaited) note_user_event_over();
    return record.held;
  });
  return pass<&Api::clReleaseEvent>(event);
}

void cover_events(Api& table) {
  table.clCreateUserEvent = create_user_event;
  table.clSetUserEventStatus = set_user_event;
  table.clRetainEvent = retain_event;
  table.clReleaseEvent = release_event;
  table.clGetEventInfo = get_event_info;
  table.clGetEventProfilingInfo = get_profiling_info;
  table.clWaitForEvents = wait_for_events;
}

}  // namespace gpuvm::hooks
