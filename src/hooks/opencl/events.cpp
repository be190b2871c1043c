#include "hooks/opencl/events.h"

#include "device/opencl/event.h"
#include "engine/device_lock.h"
#include "hooks/callback_thread.h"
#include "hooks/handle_map.h"
#include "hooks/opencl/call.h"
#include "memory/lifecycle.h"
#include "memory/pending_io.h"

namespace gpuvm::preload {
namespace {

struct Known {
  unsigned held = 1;  // by the program
  bool unset = false;
  cl_command_type type = CL_COMMAND_USER;
  FenceRef first;
  FenceRef last;
  bool awaited = false;
};

constinit HandleMap<Known> known;

Known look_up(cl_event event) {
  Known copy;
  known.update(event, [&](const Known& record) { return copy = record, true; });
  return copy;
}

cl_event create_user_event(cl_context context, cl_int* error) {
  before_user_event();
  in_flight::fence_all();
  cl_event event = pass<&Api::clCreateUserEvent>(context, error);
  if (event)
    known.add(event, {1, true, CL_COMMAND_USER, {}, {}});
  else
    after_user_event();
  return event;
}

cl_int set_user_event(cl_event event, cl_int status) {
  // A callback that this call runs may release the event, and a new one take its handle.
  if (retain_event(event) != CL_SUCCESS) return pass<&Api::clSetUserEventStatus>(event, status);
  const cl_int error = pass<&Api::clSetUserEventStatus>(event, status);
  if (error == CL_SUCCESS)
    known.update(event, [](const Known& record) {
      if (record.unset) after_user_event();
      return !record.unset;
    });
  release_event(event);
  return error;
}

cl_int get_event_info(cl_event event, cl_event_info name, size_t size, void* value, size_t* size_out) {
  const cl_int error = pass<&Api::clGetEventInfo>(event, name, size, value, size_out);
  if (error != CL_SUCCESS || !value || (name != CL_EVENT_COMMAND_TYPE && name != CL_EVENT_REFERENCE_COUNT))
    return error;
  if (const Known record = look_up(event); record.last) {
    auto& answer = *static_cast<cl_uint*>(value);
    answer = name == CL_EVENT_COMMAND_TYPE ? record.type : answer - 1;
  }
  return error;
}

cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t size, void* value, size_t* size_out) {
  const cl_int error = pass<&Api::clGetEventProfilingInfo>(event, name, size, value, size_out);
  if (error != CL_SUCCESS || name == CL_PROFILING_COMMAND_END || name == CL_PROFILING_COMMAND_COMPLETE)
    return error;
  const Known record = look_up(event);
  if (record.first)
    pass<&Api::clGetEventProfilingInfo>(opencl::event_of(record.first), name, size, value, size_out);
  return error;
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  SmallArguments::settle_all(count, events);
  const cl_int error = wait_in_driver(api(events[0]).clWaitForEvents, count, events);
  catch_up_on_callbacks();
  return error;
}

}  // namespace

cl_event present_as(cl_command_type type, const FenceRef& first, const FenceRef& last) {
  cl_event event = opencl::event_of(last);
  api(event).clRetainEvent(event);
  known.add(event, {1, false, type, first, last});
  return event;
}

void note_awaited(std::span<const cl_event> events) {
  if (!any_user_event_unset()) return;
  for (cl_event event : events) known.update(event, [](Known& record) { return record.awaited = true; });
}

cl_int retain_event(cl_event event) {
  known.update(event, [](Known& record) { return ++record.held; });
  return pass<&Api::clRetainEvent>(event);
}

// Commands that wait for a user event which is dropped unset never finish, nor would a shadow's behind them.
cl_int release_event(cl_event event) {
  known.update(event, [](Known& record) {
    if (--record.held == 0 && record.unset && !record.awaited) after_user_event();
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

}  // namespace gpuvm::preload
